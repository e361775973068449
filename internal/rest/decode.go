package rest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/penstock-gateway/penstock/internal/base/inflight"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

// Bounds on a request body.
const (
	maxBody   = 24 << 20
	maxDepth  = 128
	maxTokens = 100_000 // names, values and brackets
)

var bodyBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// Decode implements [oapi.Hooks].
func (d *Handler) Decode(w http.ResponseWriter, r *http.Request, body any) error {
	if err := checkMediaType(r.Header); err != nil {
		return err
	}
	decode := decodeSmall
	if r.ContentLength < 0 || r.ContentLength > inflight.Small {
		decode = decodeLarge
	}
	if err := decode(w, r, body); err != nil {
		return err
	}
	return d.validate(body)
}

// checkMediaType also keeps out forms, and all else that a web page may send to
// another origin without asking first.
func checkMediaType(h http.Header) error {
	if coding := h.Get("Content-Encoding"); coding != "" && !strings.EqualFold(coding, "identity") {
		return problem.New(problem.UnsupportedMedia, "Send the body without a Content-Encoding.")
	}
	contentType := h.Get("Content-Type")
	if contentType == "application/json" {
		return nil
	}
	mediaType, params, err := mime.ParseMediaType(contentType)
	if err != nil || mediaType != "application/json" {
		return problem.New(problem.UnsupportedMedia, `Send the body with "Content-Type: application/json".`)
	}
	if charset := strings.ToLower(params["charset"]); charset != "" && charset != "utf-8" && charset != "utf8" {
		return problem.New(problem.UnsupportedMedia, "Send the body as UTF-8.")
	}
	return nil
}

func decodeSmall(_ http.ResponseWriter, r *http.Request, into any) error {
	buf := bodyBuffers.Get().(*bytes.Buffer)
	defer bodyBuffers.Put(buf)
	buf.Reset()
	if _, err := buf.ReadFrom(r.Body); err != nil {
		return bodyCutShort()
	}
	return unmarshal(buf.Bytes(), into)
}

func bodyCutShort() error { return problem.New(problem.Malformed, "The body did not arrive whole.") }

func bodyTooLarge() error { return problem.New(problem.TooLarge, "The body is larger than 24 MiB.") }

func unmarshal(data []byte, body any) error {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if !bytes.HasPrefix(bytes.TrimLeft(data, " \t\r\n"), []byte("{")) {
		return problem.New(problem.Malformed, "The body must be a JSON object, in UTF-8.")
	}
	// Three bytes of a long list can decode to a hundred, so count first.
	if len(data) > maxTokens {
		if err := checkSyntax(data); err != nil {
			return err
		}
	}
	// No request type is recursive, so this never descends far.
	err := json.Unmarshal(data, body, json.RejectUnknownMembers(true))
	if err == nil {
		return nil
	}
	// Decoding stops at the first wrong field, but bad syntax anywhere matters more.
	if err := checkSyntax(data); err != nil {
		return err
	}
	wrong, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return err
	}
	field := fieldPath(reflect.TypeOf(body), wrong.JSONPointer)
	if errors.Is(err, json.ErrUnknownName) {
		return invalidField(field, "is not a field of this request")
	}
	return invalidField(field, "must be "+describeType(wrong.GoType))
}

func checkSyntax(data []byte) error {
	dec := jsontext.NewDecoder(bytes.NewBuffer(data))
	for tokens := 0; tokens == 0 || dec.StackDepth() > 0; tokens++ {
		switch _, err := dec.ReadToken(); {
		case err != nil:
			return notJSON(strings.TrimPrefix(err.Error(), "jsontext: "))
		case dec.StackDepth() > maxDepth:
			return notJSON(fmt.Sprintf("it nests deeper than %d levels", maxDepth))
		case tokens == maxTokens:
			return problem.New(problem.TooLarge, fmt.Sprintf("The body has more than %d names and values.", maxTokens))
		}
	}
	end := dec.InputOffset()
	if _, err := dec.ReadToken(); !errors.Is(err, io.EOF) {
		return notJSON(fmt.Sprintf("more follows the object that ends at byte %d", end))
	}
	return nil
}

func notJSON(reason string) error {
	return problem.New(problem.Malformed, "The body is not valid JSON: "+clip(reason)+".")
}

// fieldPath turns /limits/1/burst into limits[1].burst. It follows the type of
// the body, as only that tells an index from a member named "1".
func fieldPath(t reflect.Type, pointer jsontext.Pointer) string {
	var path strings.Builder
	for token := range pointer.Tokens() {
		for t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		if t.Kind() == reflect.Slice {
			path.WriteString("[" + token + "]")
		} else {
			path.WriteString("." + token)
		}
		t = memberType(t, token)
	}
	return strings.TrimPrefix(path.String(), ".")
}

func memberType(t reflect.Type, name string) reflect.Type {
	switch t.Kind() {
	case reflect.Slice, reflect.Map:
		return t.Elem()
	case reflect.Struct:
		for field := range t.Fields() {
			if jsonName(field) == name {
				return field.Type
			}
		}
	}
	return t // an unknown member, which is the last token
}

func jsonName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name
}

func describeType(t reflect.Type) string {
	switch {
	case t == reflect.TypeFor[time.Time]():
		return "a time such as 2030-01-31T09:00:00Z"
	case t.Kind() == reflect.String:
		return "a string"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.Int, t.Kind() == reflect.Int64:
		return "a 64-bit integer, with no fraction or exponent"
	case t.Kind() == reflect.Slice:
		return "an array"
	}
	return "an object"
}
