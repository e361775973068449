package proxy

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// A message is a request or an answer, to be written byte for byte.
type message struct {
	start    string
	headers  []string
	body     string
	chunked  bool
	trailers []string
}

// parts returns the head and the two halves of the rest.
func (m message) parts() (head, first, rest string) {
	head = strings.Join(append([]string{m.start}, m.headers...), "\r\n") + "\r\n\r\n"
	first, rest = m.body[:len(m.body)/2], m.body[len(m.body)/2:]
	if m.chunked {
		first, rest = chunk(first), chunk(rest)+strings.Join(append([]string{"0"}, m.trailers...), "\r\n")+"\r\n\r\n"
	}
	return head, first, rest
}

func chunk(data string) string {
	if data == "" {
		return ""
	}
	return fmt.Sprintf("%x\r\n%s\r\n", len(data), data)
}

// A script is one request and what the upstream does with it.
type script struct {
	method          string
	request, answer message
	interim         []string
	keyed           bool
	expects         bool // the client waits for 100 Continue
	early           bool // the answer starts before the request's body has ended
	closes          bool // the answer ends with the connection
}

type dice struct{ *rand.Rand }

func pick[T any](d dice, among ...T) T { return among[d.IntN(len(among))] }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) some(groups ...[]string) (lines []string) {
	for _, group := range groups {
		if d.oneIn(5) {
			lines = append(lines, group...)
		}
	}
	return lines
}

// fill gives m a body that looks like a page, and its framing.
func (d dice) fill(m *message, mayCompress bool) {
	m.body = "<html>" + strings.Repeat(strconv.Itoa(1000+d.IntN(9000)), pick(d, 1, 1, 1200, 5000, 30_000))
	switch {
	case d.oneIn(8):
		m.body = ""
	case mayCompress && d.oneIn(2):
		var packed bytes.Buffer
		z := gzip.NewWriter(&packed)
		fmt.Fprint(z, m.body)
		z.Close()
		m.body, m.headers = packed.String(), append(m.headers, "Content-Encoding: gzip")
	}
	if m.chunked = d.oneIn(2); !m.chunked {
		m.headers = append(m.headers, fmt.Sprint("Content-Length: ", len(m.body)))
		return
	}
	m.headers = append(m.headers, "Transfer-Encoding: chunked")
	if d.oneIn(2) {
		m.trailers = []string{"X-Sum: 1", "X-Sum: 2", "X-Signed: yes"}
		m.headers = append(m.headers, pick(d, []string{"Trailer: X-Sum, X-Signed"}, []string{"Trailer: X-Sum"}, nil)...)
	}
}

func newScript(seed int) *script {
	d := dice{rand.New(rand.NewPCG(uint64(seed), 0))}
	s := &script{method: pick(d, "GET", "GET", "GET", "HEAD", "POST", "POST", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "PROPFIND", "QUERY")}
	s.scriptRequest(d, seed)
	s.scriptAnswer(d)
	return s
}

func (s *script) scriptRequest(d dice, seed int) {
	path := pick(d, "", "/", "/A/b/", "/%61", "/a%2Fb", "/a|b", "/é", "/a%20b+c", "/a;v=1", "//a", "/~a:@!$&'()*,=")
	query := pick(d, "", "", "?", "?b=1&a=2&b=", "?a=1;b=%zz", "?a=+%2B?/")
	r := &s.request
	r.start = fmt.Sprintf("%s /%d%s%s HTTP/1.1", s.method, seed, path, query)
	r.headers = append(d.some(
		pick(d, []string{"User-Agent: curl"}, []string{"User-Agent:"}, []string{"User-Agent: a", "User-Agent: b"}),
		[]string{"Accept-Encoding: gzip, br"}, []string{"X-Twice: a", "X-Twice: b, c", "X-Twice: a"}, []string{"X-Empty:"},
		[]string{"Content-Type: application/json"}, []string{"x-lower: \xe9"}, []string{"TE: trailers"},
		pick(d, []string{"Cookie: a=1", "Cookie: b=2"}, []string{"Authorization: Basic YTpi"}, []string{"X_Own: 1"}, []string{"Range: bytes=0-3"}),
	), "Host: Shop.example:81", fmt.Sprint("X-Script: ", seed))
	if s.keyed = d.oneIn(2); s.keyed {
		r.headers = append(r.headers, fmt.Sprint("Idempotency-Key: k", seed))
	}
	if s.method == "HEAD" || s.method == "GET" && !d.oneIn(8) || d.oneIn(8) {
		return
	}
	d.fill(r, d.oneIn(4))
	if s.expects = r.body != "" && d.oneIn(4); s.expects {
		r.headers = append(r.headers, "Expect: 100-continue")
	}
}

func (s *script) scriptAnswer(d dice) {
	s.interim = d.some(
		[]string{"HTTP/1.1 102 Processing\r\n\r\n"},
		[]string{"HTTP/1.1 103 Early Hints\r\nLink: </a.css>; rel=preload\r\nLink: </b.js>; rel=preload\r\n\r\n"},
	)
	status := pick(d, 200, 200, 200, 200, 200, 201, 204, 206, 299, 301, 304, 401, 404, 416, 429, 500, 503)
	a := &s.answer
	a.start = fmt.Sprintf("HTTP/1.1 %d Any", status)
	a.headers = d.some(
		[]string{"X-Twice: a", "X-Twice: b, c", "X-Twice: a"}, []string{"X-Empty:"}, []string{`Etag: "v1"`}, []string{"Server: origin"},
		[]string{"Vary: Accept-Encoding"}, []string{"Location: http://other.example/a%2fb"}, []string{"Link: </c>", "Link: </c>"},
		pick(d, []string{"Set-Cookie: a=1", "Set-Cookie: b=2"}, []string{"Cache-Control: no-store"}, []string{"Cache-Control: max-age=600"}),
	)
	if status == 204 || status == 304 {
		return
	}
	if status == 206 {
		a.headers = append(a.headers, "Content-Range: bytes 0-3/10")
	}
	a.headers = append(a.headers, pick(d, nil, nil, []string{"Content-Type: text/plain"}, []string{"Content-Type: text/event-stream"})...)
	if s.closes = d.oneIn(10); s.closes {
		a.body, a.headers = "<html>to the end", append(a.headers, "Connection: close")
	} else {
		d.fill(a, slices.Contains(s.request.headers, "Accept-Encoding: gzip, br"))
	}
	if s.method == "HEAD" {
		a.headers = slices.DeleteFunc(a.headers, func(line string) bool { return strings.HasPrefix(line, "Trailer:") })
		a.body, a.chunked = "", false
	}
	s.early = s.request.body != "" && a.body != "" && d.oneIn(4)
}

// A view is what one side made of a message.
type view struct {
	start           string
	header, trailer http.Header
	body            string
}

// An actor is an upstream that plays the script that each request names.
type actor struct {
	addr string
	seen sync.Map // the view of the latest request, by seed
}

func newActor(t *testing.T) *actor {
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	a := &actor{addr: listener.Addr().String()}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				for reader, more := bufio.NewReader(conn), true; more; {
					more = a.play(conn, reader)
				}
			}()
		}
	}()
	return a
}

func (a *actor) play(conn net.Conn, reader *bufio.Reader) (more bool) {
	r, err := http.ReadRequest(reader)
	if err != nil {
		return false
	}
	seed := testkit.Must(strconv.Atoi(r.Header.Get("X-Script")))
	s := newScript(seed)
	if r.Header.Get("Expect") != "" {
		fmt.Fprint(conn, "HTTP/1.1 100 Continue\r\n\r\n")
	}
	head, first, rest := s.answer.parts()
	opening := strings.Join(s.interim, "") + head + first
	if s.early {
		fmt.Fprint(conn, opening)
		opening = ""
	}
	body, err := io.ReadAll(r.Body)
	a.seen.Store(seed, view{r.Method + " " + r.Host + " " + r.RequestURI, r.Header, r.Trailer, string(body)})
	fmt.Fprint(conn, opening, rest)
	return err == nil && !s.closes
}

// perform sends the script's request, and returns the interim answers and the
// final one. With duplex, an early answer must start before the body goes on.
func (s *script) perform(addr string, duplex bool) (answers []view, err error) {
	conn := testkit.Must(net.Dial("tcp", addr))
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(testkit.Timeout))
	head, first, rest := s.request.parts()
	var held []string // each is sent when the next answer that it waits for has started
	if s.early && duplex {
		held, rest = []string{rest}, ""
	}
	if fmt.Fprint(conn, head); s.expects {
		held = append([]string{first + rest}, held...)
	} else {
		fmt.Fprint(conn, first, rest)
	}
	for reader := bufio.NewReader(conn); ; {
		response, err := http.ReadResponse(reader, &http.Request{Method: s.method})
		if err != nil {
			return answers, err
		}
		final := response.StatusCode >= http.StatusOK
		if len(held) > 0 && (final || response.StatusCode == http.StatusContinue) {
			fmt.Fprint(conn, held[0])
			held = held[1:]
		}
		body, err := io.ReadAll(response.Body)
		answers = append(answers, view{strconv.Itoa(response.StatusCode), response.Header, response.Trailer, string(body)})
		if final || err != nil {
			return answers, err
		}
	}
}
