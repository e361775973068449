package grpcpenstock

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/penstock-gateway/penstock/internal/httpx/format"
)

// The handler's metadata is stored in two headers, each encoded as a query.
const (
	headerField  = "Grpc-Header"
	trailerField = "Grpc-Trailer"
)

// sentMetadata notes what a handler sends, also after its client has left.
type sentMetadata struct {
	grpc.ServerTransportStream

	mu              sync.Mutex
	header, trailer metadata.MD
}

// The errors of the stream are dropped, so that the handler finishes for the retry.

func (s *sentMetadata) SetHeader(md metadata.MD) error {
	return s.note(&s.header, md, grpc.ServerTransportStream.SetHeader)
}

func (s *sentMetadata) SendHeader(md metadata.MD) error {
	return s.note(&s.header, md, grpc.ServerTransportStream.SendHeader)
}

func (s *sentMetadata) SetTrailer(md metadata.MD) error {
	return s.note(&s.trailer, md, grpc.ServerTransportStream.SetTrailer)
}

func (s *sentMetadata) note(to *metadata.MD, md metadata.MD, send func(grpc.ServerTransportStream, metadata.MD) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	*to = metadata.Join(*to, md)
	if s.ServerTransportStream != nil {
		_ = send(s.ServerTransportStream, md)
	}
	return nil
}

func (s *sentMetadata) addTo(h http.Header) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for field, md := range map[string]metadata.MD{headerField: s.header, trailerField: s.trailer} {
		maps.DeleteFunc(md, func(name string, _ []string) bool { return name == "set-cookie" || format.PerRequest(name) }) // as in HTTP
		if len(md) > 0 {
			h.Set(field, url.Values(md).Encode())
		}
	}
}

// resendMetadata sends what addTo has stored.
func resendMetadata(ctx context.Context, h http.Header) {
	header, _ := url.ParseQuery(h.Get(headerField))
	trailer, _ := url.ParseQuery(h.Get(trailerField))
	_ = grpc.SetHeader(ctx, metadata.MD(header)) // a client that has left needs neither
	_ = grpc.SetTrailer(ctx, metadata.MD(trailer))
}

// ownMetadata returns the headers in which the middleware speaks to the client.
func ownMetadata(h http.Header) metadata.MD {
	md := metadata.MD{}
	for name, values := range h {
		if name == "Idempotent-Replayed" || strings.Contains(name, "Ratelimit") {
			md.Set(name, values...)
		}
	}
	return md
}
