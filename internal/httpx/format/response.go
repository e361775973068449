package format

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
)

const (
	responseMagic = "PSR1" // the digit is the version
	flagTooLarge  = 1
)

// ErrNotResponse means that bytes are no stored response of a known version.
var ErrNotResponse = errors.New("not a stored response of version 1")

// A Response is an HTTP answer as it is stored.
type Response struct {
	Status  int // from 100 to 999
	Header  http.Header
	Trailer http.Header
	Body    []byte

	// TooLarge marks an answer that was sent but did not fit. Only its status is kept.
	TooLarge bool
}

// Append appends the encoding of r to dst. It stores every header it is given:
// see [StripUnstored].
func (r Response) Append(dst []byte) []byte {
	var flags byte
	if r.TooLarge {
		r, flags = Response{Status: r.Status}, flagTooLarge
	}
	dst = slices.Grow(dst, 256+len(r.Body))
	dst = append(append(dst, responseMagic...), flags)
	dst = binary.BigEndian.AppendUint16(dst, uint16(r.Status))
	dst = appendHeader(dst, r.Header)
	dst = appendHeader(dst, r.Trailer)
	return append(dst, r.Body...)
}

func appendHeader(dst []byte, h http.Header) []byte {
	lines := 0
	for _, values := range h {
		lines += len(values)
	}
	dst = binary.BigEndian.AppendUint32(dst, uint32(lines))
	if lines == 0 {
		return dst
	}
	names := slices.SortedFunc(maps.Keys(h), func(a, b string) int {
		return cmp.Or(strings.Compare(strings.ToLower(a), strings.ToLower(b)), strings.Compare(a, b))
	})
	for _, name := range names {
		lower := strings.ToLower(name)
		for _, value := range h[name] {
			dst = appendField(appendField(dst, lower), value)
		}
	}
	return dst
}

// ParseResponse decodes a stored response. Its Body aliases data, its header
// names are canonical, and a section without lines is nil.
func ParseResponse(data []byte) (Response, error) {
	data, ok := bytes.CutPrefix(data, []byte(responseMagic))
	if !ok || len(data) < 3 || data[0]&^flagTooLarge != 0 {
		return Response{}, ErrNotResponse
	}
	r := Response{TooLarge: data[0] == flagTooLarge, Status: int(binary.BigEndian.Uint16(data[1:]))}
	in := reader{rest: data[3:]}
	r.Header = in.header()
	r.Trailer = in.header()
	r.Body = in.rest
	if in.short || r.Status < 100 || r.Status > 999 {
		return Response{}, ErrNotResponse
	}
	return r, nil
}

// A reader takes fields off the front of rest, and remembers running short.
type reader struct {
	rest  []byte
	short bool
}

func (in *reader) take(n uint32) []byte {
	if in.short = in.short || uint64(n) > uint64(len(in.rest)); in.short {
		return nil
	}
	taken := in.rest[:n]
	in.rest = in.rest[n:]
	return taken
}

func (in *reader) count() uint32 {
	if b := in.take(4); b != nil {
		return binary.BigEndian.Uint32(b)
	}
	return 0
}

// header runs on every cache hit, so all its lines share one string and one slice.
func (in *reader) header() http.Header {
	lines := in.count()
	section := reader{rest: in.rest}
	for i := uint32(0); i < lines && !in.short; i++ {
		in.take(in.count())
		in.take(in.count())
	}
	if lines == 0 || in.short {
		return nil
	}
	section.rest = section.rest[:len(section.rest)-len(in.rest)]
	text := string(section.rest)
	field := func() string {
		size := len(section.take(section.count()))
		end := len(text) - len(section.rest)
		return text[end-size : end]
	}

	h, values := make(http.Header), make([]string, lines)
	for i := range values {
		name := http.CanonicalHeaderKey(field())
		if values[i] = field(); h[name] == nil {
			h[name] = values[i : i+1 : i+1]
		} else {
			h[name] = append(h[name], values[i])
		}
	}
	return h
}

// StripUnstored removes the headers that belong to one connection or one
// client, and those that frame the body, which each reply sets anew.
func StripUnstored(h http.Header) {
	for _, line := range h["Connection"] {
		for name := range strings.SplitSeq(line, ",") {
			h.Del(strings.TrimSpace(name))
		}
	}
	for name := range h {
		switch http.CanonicalHeaderKey(name) {
		case "Connection", "Content-Length", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authentication-Info",
			"Proxy-Authorization", "Proxy-Connection", "Set-Cookie", "Te", "Trailer", "Transfer-Encoding", "Upgrade":
			delete(h, name)
		}
	}
}
