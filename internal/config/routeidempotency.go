package config

import (
	"errors"
	"regexp"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/config/match"
	"github.com/penstock-gateway/penstock/internal/httpx/settings"
)

func idempotencyShape(o *settings.Idempotency) shape {
	var keyErr error
	return object(
		optional("required", boolean(&o.Required), "Refuse a request without a key."),
		optional("retention", positive(&o.Retention, duration), "How long an answer is kept. The default is 24h."),
		optional("lock", positive(&o.Lock, duration), "How long the proxy may be silent before the outcome is unknown. The default is 30s."),
		optional("wait", duration(&o.Wait), "How long a duplicate waits for the first answer. The default is not at all."),
		optional("on_unknown", choice(&o.OnUnknown, core.Hold, core.Retry), "What follows an unknown outcome. The default is hold."),
		optional("resolve", scalar(&o.Resolve, "a path", parseResolve), "The upstream's path that says what became of an unknown outcome. Clients cannot reach it."),
		optional("resolver_name", text(&o.ResolverName), "Tells this service's keys from those of others in the store. The default is the upstream's address."),
		optional("methods", several(&o.Methods, method), "The methods to act on. The default is POST, PUT, PATCH and DELETE."),
		optional("key", keyShape(o, &keyErr), "Where the key is. The default is the Idempotency-Key header."),
		optional("no_fingerprint", boolean(&o.NoFingerprint), "Replay for a known key whatever the request holds, as for webhooks."),
		optional("store", storeShape(o), "Which answers are stored: final (the default) or success, for only 2xx."),
		optional("release_on", releaseShape(&o.ReleaseOn), "The statuses that free the key, in place of the usual ones."),
		optional("max_request_size", positive(&o.MaxRequestSize, size), "The largest body of a request with a key. The default is 10MiB."),
		optional("max_response_size", positive(&o.MaxResponseSize, size), "The largest stored answer. The default, and the most, is 4MiB."),
		optional("timeout", positive(&o.Timeout, duration), "The deadline of each call to the store. The default is 3s."),
		optional("save_wait", positive(&o.SaveWait, duration), "How long a client waits while a failed save is retried. The default is 10s."),
	).then(atMostOne("store", "release_on")).then(func(p place) { p.report(o.Validate(keyErr)) })
}

var plainPath = regexp.MustCompile(`^(/[\w.~-]*[\w~-])+/?$`)

// parseResolve takes only a path that all servers read alike.
func parseResolve(path string) (string, error) {
	if !plainPath.MatchString(path) {
		return "", errors.New("is not a path of letters, digits and -._~ such as /penstock/resolve")
	}
	return path, nil
}

// Reserved returns the paths that the route keeps from clients, if it has a
// resolver. Some servers hand a handler all the paths below its own.
func (r *Route) Reserved() (match.Path, bool) {
	if r.Idempotency == nil || r.Idempotency.Resolve == "" {
		return match.Path{}, false
	}
	path, err := match.ParsePath(r.Idempotency.Resolve + "/*")
	return path, err == nil
}

func keyShape(o *settings.Idempotency, err *error) shape {
	return object(
		optional("header", headerName(&o.KeyHeader).then(func(place) { *err = settings.CheckTokens("key", o.KeyHeader) }), "The header that holds it."),
		optional("json", text(&o.KeyPointer).then(func(place) { _, *err = settings.ParsePointer(o.KeyPointer) }), "A JSON pointer into the body, such as /data/id."),
	).then(exactlyOne("header", "json"))
}

func storeShape(o *settings.Idempotency) shape {
	var word string
	return choice(&word, "final", "success").then(func(place) { o.OnlySuccess = word == "success" })
}

// releaseShape leaves no nil for an empty list, which means that no status frees the key.
func releaseShape(statuses *[]int) shape {
	return several(statuses, status).then(func(place) { *statuses = append([]int{}, *statuses...) })
}
