package tally

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/penstock-gateway/penstock/internal/httpx/settings"
)

// An Endpoint is a kind of request in OpenAI's format whose body can ask for an
// answer without usage.
type Endpoint string

// The endpoints, each named by a word of its path.
const (
	completions Endpoint = "completions"
	responses   Endpoint = "responses"
)

// EndpointOf returns what r is to a reader of sum, or "" if its body does not matter.
// The word may be anywhere in the path, since servers accept many spellings.
func EndpointOf(r *http.Request, sum settings.Sum) Endpoint {
	if r.ContentLength == 0 || r.Body == nil {
		return ""
	}
	switch {
	case completions.in(r) && readsUsage(sum, "total_tokens", "prompt_tokens", "completion_tokens"):
		return completions
	case responses.in(r) && readsUsage(sum, "total_tokens", "input_tokens", "output_tokens"):
		return responses
	}
	return ""
}

func (e Endpoint) in(r *http.Request) bool {
	return strings.Contains(strings.ToLower(r.URL.Path), string(e))
}

// AsAsked returns what [Endpoint.Ask] would make of the body of r, or nil if no
// reader of usage changes it.
func AsAsked(r *http.Request, body []byte) (asking []byte, added bool) {
	if completions.in(r) {
		asking, added, _ = completions.Ask(body) // what it refuses never runs
	}
	return asking, added
}

func readsUsage(sum settings.Sum, counts ...string) bool {
	return slices.ContainsFunc(slices.Concat(sum...), func(p settings.Pointer) bool {
		return len(p) > 1 && p[0] == "usage" && slices.Contains(counts, strings.TrimSuffix(p[1], "_details"))
	})
}

var (
	errNoObject   = errors.New("the body is not an uncompressed JSON object")
	errBackground = errors.New("a background response reports no usage")
)

// Ask returns a body that is sure to ask for usage, or nil if there is no need
// to ask. added means that the client expects no chunk of usage.
//
// What a laxer parser could read in another way is refused or rewritten: invalid
// JSON, repeated names, names in another case, and 1 or "yes" for true.
func (e Endpoint) Ask(body []byte) (asking []byte, added bool, err error) {
	request, ok := parseObject(body)
	switch {
	case !ok:
		return nil, false, errNoObject
	case request.mayEnable("background"): // on either endpoint, as a path can have both words
		return nil, false, errBackground
	case e == responses || !request.mayEnable("stream"):
		return nil, false, nil
	}
	var options object
	for _, m := range request {
		if m.is("stream_options") {
			options, _ = parseObject(m.value)
		}
	}
	asking = request.with("stream_options", options.with("include_usage", []byte("true")))
	return asking, !options.mayEnable("include_usage"), nil
}

// An object is the members of a JSON object, in order and with any repeats.
type object []member

type member struct {
	name        string
	text, value []byte // text is the name, the colon and the value
}

func (m member) is(name string) bool { return strings.EqualFold(m.name, name) }

func parseObject(text []byte) (o object, ok bool) {
	d := json.NewDecoder(bytes.NewReader(text))
	if first, _ := d.Token(); first != json.Delim('{') || !json.Valid(text) {
		return nil, false
	}
	var value json.RawMessage
	for d.More() {
		start := d.InputOffset()
		token, err := d.Token()
		name, isName := token.(string)
		if err != nil || !isName || d.Decode(&value) != nil || len(o) == maxMembers {
			return nil, false
		}
		whole := bytes.TrimLeft(text[start:d.InputOffset()], ", \t\r\n")
		o = append(o, member{name, whole, whole[len(whole)-len(value):]})
	}
	return o, true
}

// maxMembers keeps a body of tiny members from taking many times its size.
const maxMembers = 1000

func (o object) mayEnable(name string) bool {
	return slices.ContainsFunc(o, func(m member) bool {
		return m.is(name) && string(m.value) != "false" && string(m.value) != "null"
	})
}

// with returns the text of o with just one member of this name, at the end.
func (o object) with(name string, value []byte) []byte {
	text := []byte{'{'}
	for _, m := range o {
		if !m.is(name) {
			text = append(append(text, m.text...), ',')
		}
	}
	return append(append(append(text, `"`+name+`":`...), value...), '}')
}
