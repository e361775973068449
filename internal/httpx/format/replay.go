package format

import (
	"net/http"
	"slices"
	"strings"
)

// echoedHeader lists, in a stored answer, the headers that repeated the request's.
const echoedHeader = "Penstock-Echoed"

// PerRequest reports whether a response header describes one exchange and not
// its answer: a request or trace ID, a timing, a nonce or the state of a limit.
func PerRequest(name string) bool {
	name = strings.ReplaceAll(strings.ToLower(name), "-", "")
	switch name {
	case "traceparent", "tracestate", "traceresponse", "baggage", "b3", "sentrytrace", "xcloudtracecontext", "cfray", "xamzid2",
		"servertiming", "xruntime", "xresponsetime", "xprocesstime", "xenvoyupstreamservicetime",
		"authenticationinfo", "dpopnonce", "replaynonce", "cachestatus", "idempotentreplayed":
		return true
	}
	begins := func(s string) bool { return strings.HasPrefix(name, s) }
	ends := func(s string) bool { return strings.HasSuffix(name, s) }
	return slices.ContainsFunc([]string{"ratelimit", "xratelimit", "xb3"}, begins) ||
		slices.ContainsFunc([]string{"requestid", "correlationid", "traceid", "spanid"}, ends)
}

// MarkEchoes notes in stored, the headers of an answer, which of them repeat a
// header of its request, so that [FitToRetry] can keep them from another.
func MarkEchoes(stored, request http.Header) {
	var names []string
	for name := range stored {
		if echoes(stored, request, name) && !describesAnswer(name) && !PerRequest(name) {
			names = append(names, strings.ToLower(name))
		}
	}
	delete(stored, echoedHeader)
	if len(names) > 0 {
		slices.Sort(names)
		stored[echoedHeader] = []string{joined(names)}
	}
}

// describesAnswer reports whether a request and its answer agree on a header only by chance.
func describesAnswer(name string) bool {
	return strings.HasPrefix(name, "Content-") || name == "Cache-Control" || name == "Pragma"
}

func echoes(stored, request http.Header, name string) bool {
	return len(request[name]) > 0 && joined(request[name]) == joined(stored[name])
}

// FitToRetry removes from stored, the headers of an answer, those that were
// meant for the first request and not for this retry.
func FitToRetry(stored, retry http.Header) {
	StripUnstored(stored) // it may have been settled by hand
	echoed := strings.Split(stored.Get(echoedHeader), ", ")
	origin := retry.Get("Origin")
	allowed := stored.Get("Access-Control-Allow-Origin")
	for name, lines := range stored {
		keep := true
		switch {
		case name == echoedHeader, name == "Date":
			keep = false
		case strings.HasPrefix(name, "Access-Control-"):
			keep = allowed == "" || allowed == "*" || allowed == origin
		case name == "Timing-Allow-Origin":
			keep = slices.Contains(lines, "*") || slices.Contains(strings.Split(joined(lines), ", "), origin)
		case PerRequest(name), slices.Contains(echoed, strings.ToLower(name)):
			keep = echoes(stored, retry, name)
		}
		if !keep {
			delete(stored, name)
		}
	}
}
