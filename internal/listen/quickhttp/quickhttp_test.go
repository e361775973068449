package quickhttp

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
)

// echo describes the request, and says in X-Quick which server answers.
func echo(w http.ResponseWriter, r *http.Request) {
	if _, quick := w.(*response); quick {
		w.Header().Set("X-Quick", "q")
	}
	w.Header().Set("Content-Type", "text/plain")
	w.Header().Set("X-Text", r.URL.Query().Get("text"))
	if status, err := strconv.Atoi(r.URL.Query().Get("status")); err == nil {
		w.WriteHeader(status)
		return
	}
	if r.URL.Query().Has("panic") {
		panic("as asked")
	}
	body, err := io.ReadAll(r.Body)
	host, _, _ := net.SplitHostPort(r.RemoteAddr)
	_, _ = fmt.Fprintf(w, "%s %s %s %s %.200q %q %v", host, r.Method, r.Host, r.RequestURI, r.Header, body, err)
}

func ordinary(handler http.HandlerFunc) *http.Server {
	return &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute, IdleTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
}

func isQuick(r *http.Request) bool { return r.URL.Path == "/quick" }

type server interface {
	Serve(net.Listener) error
	Shutdown(context.Context) error
}

// start returns a function that connects to s and sends a text.
func start(t *testing.T, s server) func(text string) *net.TCPConn {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	served := make(chan error)
	go func() { served <- s.Serve(listener) }()
	t.Cleanup(func() {
		_ = s.Shutdown(context.Background())
		if err := <-served; !errors.Is(err, http.ErrServerClosed) {
			t.Errorf("Serve returned %v", err)
		}
	})
	return func(text string) *net.TCPConn {
		conn, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
		_, _ = io.WriteString(conn, text)
		return conn.(*net.TCPConn)
	}
}

// answers returns all that the server still sends, and a letter for each answer
// that was quick.
func answers(conn *net.TCPConn) (text, quick string) {
	defer conn.Close()
	_ = conn.CloseWrite()
	for in := bufio.NewReader(conn); ; {
		r, err := http.ReadResponse(in, nil)
		if err != nil {
			return text, quick
		}
		body, _ := io.ReadAll(r.Body)
		_, undated := http.ParseTime(r.Header.Get("Date"))
		quick += r.Header.Get("X-Quick")
		r.Header.Del("X-Quick")
		r.Header.Del("Date")
		text += fmt.Sprintf("%s %v %v %v %s\n", r.Status, r.Header, r.Close, undated == nil, body)
	}
}

const (
	get  = "GET /quick HTTP/1.1\r\nHost: a\r\n\r\n"
	head = "POST /quick HTTP/1.1\r\nHost: a\r\n"
	post = head + "Content-Length: 4\r\n\r\nbody"
)

func TestAnswersAreThoseOfTheOrdinaryServer(t *testing.T) {
	ours, theirs := start(t, NewServer(ordinary(echo), isQuick)), start(t, ordinary(echo))
	withQuery := func(query string) string { return strings.Replace(post, "/quick", "/quick?"+query, 1) }
	for name, c := range map[string]struct{ text, quick string }{
		"pipelined":                   {get + post + get, "qqq"},
		"another route, and for good": {post + "GET /other HTTP/1.1\r\nHost: a\r\n\r\n" + post, "q"},
		"an unread body":              {withQuery("status=403") + get, "qq"},
		"no content":                  {withQuery("status=204") + get, "qq"},
		"a line break in a header":    {withQuery("text=a%0D%0ASet-Cookie:b"), "q"},
		"bare line feeds":             {strings.ReplaceAll(post, "\r", ""), "q"},
		"a line break after a body":   {post + "\r\n" + post + "\r\n" + "GET /other HTTP/1.1\r\nHost: a\r\n\r\n", "qq"},
		"one after no body":           {get + "\r\n" + get, "q"},
		"a panic":                     {get + withQuery("panic"), "q"},
		"HEAD":                        {"HEAD /quick?status=200 HTTP/1.1\r\nHost: a\r\n\r\n", ""},
		"HTTP/1.0":                    {"GET /quick HTTP/1.0\r\nHost: a\r\nConnection: keep-alive\r\n\r\n", ""},
		"close":                       {head + "Connection: close\r\n\r\n", ""},
		"chunks":                      {head + "Transfer-Encoding: chunked\r\nContent-Length: 1\r\n\r\n2\r\nab\r\n0\r\n\r\n" + get, ""},
		"an expectation":              {head + "Expect: 100-continue\r\nContent-Length: 1\r\n\r\na", ""},
		"two lengths":                 {head + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab", ""},
		"a short body":                {head + "Content-Length: 9\r\n\r\nab", ""},
		"a long header":               {head + "A: " + strings.Repeat("a", bufferSize) + "\r\n\r\n" + get, ""},
		"a space in a name":           {head + "Content-Length : 1\r\n\r\na", ""},
		"no host":                     {"GET /quick HTTP/1.1\r\n\r\n", ""},
		"no host but in the target":   {"GET http://a/quick HTTP/1.1\r\n\r\n", ""},
		"a wrong host":                {"GET /quick HTTP/1.1\r\nHost: a b\r\n\r\n", ""},
		"not HTTP":                    {"PING\r\n", ""},
	} {
		got, quick := answers(ours(c.text))
		if want, _ := answers(theirs(c.text)); got != want || got == "" || quick != c.quick {
			t.Errorf("%s: quick %q, want %q; got\n%swant\n%s", name, quick, c.quick, got, want)
		}
	}
}

func TestPartOfARequestIsNeverTakenForAll(t *testing.T) {
	x := exchanges.Get().(*exchange)
	for _, text := range []string{get, post} {
		for cut := range len(text) {
			if r, _ := x.parse([]byte(text[:cut])); r != nil {
				t.Errorf("%q was taken for a request", text[:cut])
			}
		}
	}

	conn := start(t, NewServer(ordinary(echo), isQuick))(get + post[:len(post)-2])
	if _, err := http.ReadResponse(bufio.NewReader(conn), nil); err != nil {
		t.Fatal(err)
	}
	_, _ = io.WriteString(conn, post[len(post)-2:])
	if got, _ := answers(conn); !strings.Contains(got, `"body" <nil>`) {
		t.Errorf("a request in two parts got %q", got)
	}
}

func TestLateLineBreakAfterABodyIsNoRequest(t *testing.T) {
	conn := start(t, NewServer(ordinary(echo), isQuick))(head + "Content-Length: 0\r\n\r\n")
	r, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	_, _ = io.Copy(io.Discard, r.Body)
	_, _ = io.WriteString(conn, "\r\n")
	if got, _ := answers(conn); got != "" {
		t.Errorf("it was answered with %q", got)
	}
}

func TestSilentClientsAreDropped(t *testing.T) {
	for text, timeout := range map[string]func(*http.Server) *time.Duration{
		"":   func(s *http.Server) *time.Duration { return &s.ReadHeaderTimeout },
		head: func(s *http.Server) *time.Duration { return &s.ReadHeaderTimeout },
		get:  func(s *http.Server) *time.Duration { return &s.IdleTimeout },
	} {
		s := ordinary(echo)
		*timeout(s) = time.Millisecond
		if _, err := io.ReadAll(start(t, NewServer(s, isQuick))(text)); err != nil {
			t.Errorf("after %q: %v", text, err)
		}
	}
}

func TestShutdownWaitsForARequestUntilItsDeadline(t *testing.T) {
	for _, patient := range []bool{true, false} {
		began, release := make(chan struct{}), make(chan struct{})
		s := NewServer(ordinary(func(_ http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost {
				close(began)
				<-release
			}
		}), isQuick)
		send := start(t, s)
		idle, busy := send(get), send(post)
		<-began
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		stopped := make(chan error)
		go func() { stopped <- s.Shutdown(ctx) }()
		if _, err := io.ReadAll(idle); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Error("the idle connection stayed open")
		}

		if patient {
			close(release)
		} else {
			cancel()
		}
		got, _ := io.ReadAll(busy)
		if err := <-stopped; strings.Contains(string(got), "Connection: close") != patient || (err == nil) != patient {
			t.Errorf("patient %v: the client got %q, and Shutdown returned %v", patient, got, err)
		}
		if !patient {
			close(release)
		}
	}
}
