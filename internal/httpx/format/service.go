package format

import "context"

// A Service keeps apart what is stored for the upstreams of one proxy. The zero
// value stores as middleware within a service does.
type Service struct {
	// Pages follows the [Site] in the keys of cache entries.
	Pages string

	// Host precedes the target in a fingerprint, where the host chooses the service.
	// The upstream itself is left out, so that a retry finds its record after the
	// route has moved to another.
	Host string
}

type serviceKey struct{}

// WithService marks the context of a request as one for s.
func WithService(ctx context.Context, s Service) context.Context {
	return context.WithValue(ctx, serviceKey{}, s)
}

// ServiceOf returns the mark of [WithService], or the zero value.
func ServiceOf(ctx context.Context) Service {
	s, _ := ctx.Value(serviceKey{}).(Service)
	return s
}
