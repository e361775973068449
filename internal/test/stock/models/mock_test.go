package models

import (
	"cmp"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// What the mock says that each answer has used.
const (
	inputTokens  = 1200 // of which Anthropic's format shows 1,000 as cached
	outputTokens = 3800
)

const (
	completionUsage = `"usage":{"prompt_tokens":1200,"completion_tokens":3800,"total_tokens":5000}`
	responseUsage   = `"usage":{"input_tokens":1200,"output_tokens":3800,"total_tokens":5000}`
	messageInput    = `"input_tokens":200,"cache_creation_input_tokens":300,"cache_read_input_tokens":700`
)

// mock is a model server that compresses when it may. Each stream waits after its
// first event for a value from resume.
type mock struct{ resume chan struct{} }

func (m mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Stream  bool `json:"stream"`
		Options *struct {
			IncludeUsage bool `json:"include_usage"`
		} `json:"stream_options"`
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil ||
		request.Options != nil && (!request.Stream || r.URL.Path != "/v1/chat/completions") {
		http.Error(w, "unreadable, or stream_options where none may be", http.StatusBadRequest)
		return
	}
	body, events := answer(r.URL.Path, request.Options != nil && request.Options.IncludeUsage)
	out, flush := io.Writer(w), func() error { return nil }
	if r.Header.Get("Accept-Encoding") == "gzip" {
		w.Header().Set("Content-Encoding", "gzip")
		packed := gzip.NewWriter(w)
		defer packed.Close()
		out, flush = packed, packed.Flush
	}
	if !request.Stream {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(out, body)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for i, data := range events {
		if kind, ok := strings.CutPrefix(data, `{"type":"`); ok {
			kind, _, _ = strings.Cut(kind, `"`)
			fmt.Fprintf(out, "event: %s\n", kind)
		}
		fmt.Fprintf(out, "data: %s\n\n", data)
		if cmp.Or(flush(), http.NewResponseController(w).Flush()) != nil {
			return
		}
		if i == 0 {
			select {
			case <-m.resume:
			case <-r.Context().Done():
				return
			}
		}
	}
}

// answer returns an endpoint's answer in one piece, and as a stream.
func answer(path string, includeUsage bool) (body string, events []string) {
	switch path {
	case "/v1/chat/completions":
		events = []string{`{"choices":[{"index":0,"delta":{"content":"Hello"}}],"usage":null}`}
		if includeUsage {
			events = append(events, `{"choices":[],`+completionUsage+`}`)
		}
		return `{"choices":[{"index":0,"message":{"content":"Hello"}}],` + completionUsage + `}`, append(events, "[DONE]")
	case "/v1/responses":
		return `{` + responseUsage + `}`, []string{
			`{"type":"response.created","response":{"usage":null}}`,
			`{"type":"response.output_text.delta","delta":"Hello"}`,
			`{"type":"response.completed","response":{` + responseUsage + `}}`,
		}
	}
	return `{"type":"message","usage":{` + messageInput + `,"output_tokens":3800}}`, []string{
		`{"type":"message_start","message":{"content":[],"usage":{` + messageInput + `,"output_tokens":1}}}`,
		`{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"input_tokens":200,"output_tokens":3800}}`,
		`{"type":"message_stop"}`,
	}
}
