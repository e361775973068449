package quickhttp

import (
	"bufio"
	"bytes"
	"net/http"
	"strconv"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"
)

// An exchange is the buffers of one request and its answer.
type exchange struct {
	source   bytes.Reader
	reader   *bufio.Reader
	response response
}

var exchanges = sync.Pool{New: func() any {
	return &exchange{reader: bufio.NewReaderSize(nil, bufferSize), response: response{header: http.Header{}}}
}}

func (x *exchange) recycle() {
	x.source.Reset(nil)
	clear(x.response.header)
	x.response.status, x.response.body = 0, x.response.body[:0]
	exchanges.Put(x)
}

// parse returns the request that data starts with and its size, if it is whole
// and plain. It refuses nothing: that is for the ordinary server.
func (x *exchange) parse(data []byte) (*http.Request, int) {
	x.source.Reset(data)
	x.reader.Reset(&x.source)
	r, err := http.ReadRequest(x.reader)
	rest := x.reader.Buffered() + x.source.Len()
	if err != nil || !plain(r) || r.ContentLength > int64(rest) {
		return nil, 0
	}
	return r, len(data) - rest + int(r.ContentLength)
}

// plain reports whether r passes the checks that [http.Server] adds to those of
// the parser, and asks for nothing but an answer on a connection that stays open.
func plain(r *http.Request) bool {
	if r.Proto != "HTTP/1.1" || r.Method == http.MethodHead || r.Close || r.ContentLength < 0 ||
		r.URL.Host != "" || r.Host == "" || !httpguts.ValidHostHeader(r.Host) {
		return false
	}
	for name, values := range r.Header {
		if name == "Expect" || !httpguts.ValidHeaderFieldName(name) {
			return false
		}
		for _, value := range values {
			if !httpguts.ValidHeaderFieldValue(value) {
				return false
			}
		}
	}
	return true
}

// A response is an [http.ResponseWriter] that keeps the whole answer.
type response struct {
	header  http.Header
	status  int
	body    []byte
	encoded bytes.Buffer
}

func (w *response) Header() http.Header { return w.header }

func (w *response) WriteHeader(status int) {
	if w.status == 0 {
		w.status = status
	}
}

func (w *response) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	w.body = append(w.body, p...)
	return len(p), nil
}

// encode returns the answer as it is sent. After the last, the connection closes.
func (w *response) encode(date []byte, last bool) []byte {
	w.WriteHeader(http.StatusOK)
	w.encoded.Reset()
	head := strconv.AppendInt(append(w.encoded.AvailableBuffer(), "HTTP/1.1 "...), int64(w.status), 10)
	head = append(append(head, ' '), http.StatusText(w.status)...)
	head = append(append(head, "\r\nDate: "...), date...)
	if w.status == http.StatusNoContent || w.status == http.StatusNotModified {
		w.body = w.body[:0]
	} else {
		head = strconv.AppendInt(append(head, "\r\nContent-Length: "...), int64(len(w.body)), 10)
	}
	if last {
		head = append(head, "\r\nConnection: close"...)
	}
	w.encoded.Write(append(head, "\r\n"...))
	delete(w.header, "Content-Length")
	_ = w.header.Write(&w.encoded) // a buffer takes everything
	w.encoded.WriteString("\r\n")
	w.encoded.Write(w.body)
	return w.encoded.Bytes()
}

func appendDate(buf []byte, t time.Time) []byte { return t.UTC().AppendFormat(buf, http.TimeFormat) }
