package bounds_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// endless is far more than any limit, and than the memory that the tests allow.
const endless = 512 * mib

// flood sends head and then piece again and again until the server answers, and
// returns the answer's first line.
func flood(t *testing.T, addr, head, piece string) string {
	t.Helper()
	c := dial(t, addr)
	defer c.Close()
	c.send([]byte(head))
	if piece != "" {
		block := []byte(strings.Repeat(piece, 1+(64<<10)/len(piece)))
		go func() {
			for sent, err := 0, error(nil); err == nil && sent < endless; sent += len(block) {
				_, err = c.Write(block)
			}
		}()
	}
	line, err := c.in.ReadString('\n')
	must(t, err)
	return line
}

type refusal struct{ head, piece, want string }

func wantRefusals(t *testing.T, addr string, cases ...refusal) {
	t.Helper()
	for _, c := range cases {
		if got := flood(t, addr, c.head, c.piece); !strings.Contains(got, c.want) {
			t.Errorf("%.80q got %.100q, want %q", c.head, got, c.want)
		}
	}
}

func post(path, headers string) string {
	return "POST " + path + " HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n" + headers
}

func sized(body string) string { return fmt.Sprintf("Content-Length: %d\r\n\r\n%s", len(body), body) }

const (
	chunked = "Transfer-Encoding: chunked\r\n\r\n"
	secret  = "secret-of-the-test-key"
	bearer  = "Authorization: Bearer " + secret + "\r\n"
	routes  = "routes: [{path: /orders, idempotency: {required: true}}]\n"
)

var chunk = "1000\r\n" + strings.Repeat("x", 0x1000) + "\r\n"

func serveWithKey(t *testing.T) *testkit.Server {
	keys := fmt.Sprintf("access_keys: [{name: test, secret_file: %q}]", testkit.WriteFile(t, "secret", secret))
	return testkit.Serve(t, "--memory", "--max-memory", "32MiB", "--config", testkit.WriteFile(t, "penstock.yaml", routes+keys))
}

func TestWhatIsAnnouncedAsTooLargeTakesNoMemory(t *testing.T) {
	t.Parallel()
	s := serveWithKey(t)
	empty := s.Usage().Peak
	wantRefusals(t, s.RESP,
		refusal{"*2\r\n$3\r\nGET\r\n$20000\r\n", "x", "before AUTH"},
		refusal{"GET ", "x", "before AUTH"},
		refusal{"*1048577\r\n", "$1\r\nx\r\n", "more than 1048576 arguments"},
		refusal{"*2\r\n$3\r\nGET\r\n$16777217\r\n", "x", "longer than 16 MiB"},
		refusal{"*1\r\n$9223372036854775807\r\n", "x", "Protocol error"},
	)
	length := fmt.Sprintf("Content-Length: %d\r\n\r\n", endless)
	wantRefusals(t, s.HTTP,
		refusal{post("/v1/cache/fill", bearer+length), "x", " 413 "},
		refusal{post("/v1/cache/fill", chunked), chunk, " 401 "},
		refusal{post("/v1/cache/fill", "X-Long: "), "x", " 431 "},
		refusal{post("/v1/cache/get", bearer+sized(`{"key":`+strings.Repeat("[", mib))), "", " 400 "},
		refusal{post("/v1/cache/get", bearer+sized(`{"key":"`+strings.Repeat("k", 64<<10+1)+`"}`)), "", " 422 "},
		refusal{post("/v1/gateway/forward-auth", "X-Forwarded-Uri: /"), "x", " 431 "},
		refusal{post("/v1/gateway/envoy/other", "Penstock-Key: "+secret+"\r\n"+chunked), chunk, " 200 "},
	)
	wantPeakBelow(t, s.Process, empty+24*mib)
}

func TestEndlessInputStopsAtItsLimit(t *testing.T) {
	t.Parallel()
	s := serveWithKey(t)
	c := dial(t, s.RESP)
	c.want("OK", "AUTH", secret)
	c.want("-ERR", "SET", strings.Repeat("k", 64<<10+1), "v")
	c.want("acquired", "IDEM", "k", "BEGIN", "f", "me", "3600000")
	c.want("-ERR", "IDEM", "k", "COMPLETE", "f", "me", strings.Repeat("r", 4*mib+1))
	c.send([]byte("*1000\r\n"))
	argument := fmt.Appendf(nil, "$%d\r\n%s\r\n", mib, strings.Repeat("x", mib))
	for range 64 {
		c.send(argument)
	}
	if got := c.reply(); !strings.Contains(got, "longer than 64 MiB") {
		t.Errorf("an endless command got %.100s", got)
	}
	wantRefusals(t, s.HTTP, refusal{post("/v1/cache/fill", bearer+chunked), chunk, " 413 "})
	wantPeakBelow(t, s.Process, endless/2)
}

func TestProxyBuffersOnlyWhatItMust(t *testing.T) {
	t.Parallel()
	var passed atomic.Int64
	upstream := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body) // the count tells
		passed.Add(n)
	}))
	defer upstream.Close()
	p := testkit.Penstock(t, "proxy", "--listen", "127.0.0.1:0", "--upstream", upstream.URL,
		"--memory", "--max-memory", "32MiB", "--config", testkit.WriteFile(t, "penstock.yaml", routes))
	addr, _ := p.WaitLog("ready")["listen"].(string)

	const key, upload = "Idempotency-Key: k\r\n", 256 * mib
	wantRefusals(t, addr,
		refusal{post("/orders", key+"Content-Length: 10485761\r\n\r\n"), "x", " 413 "},
		refusal{post("/orders", key+chunked), chunk, " 413 "},
		refusal{post("/orders", "Idempotency-Key: "), "x", " 431 "},
	)
	c := dial(t, addr)
	c.send([]byte(post("/files", fmt.Sprintf("Content-Length: %d\r\n\r\n", upload))))
	for block, sent := make([]byte, mib), 0; sent < upload; sent += mib {
		c.send(block)
	}
	testkit.Eventually(t, "the upload to pass", func() bool { return passed.Load() == upload })

	// Bodies within the limit, made of as many parts as can be.
	for i, body := range [][2]string{
		{"application/json", strings.Repeat("[", 10*mib)},
		{"application/json", "[" + strings.Repeat("1,", 5*mib-2) + "1]"},
		{"application/json", "{" + strings.Repeat(`"":1,`, 2*mib-2) + `"":1}`},
		{"multipart/mixed; boundary=b", strings.Repeat("\n--b", 10*mib/4)},
	} {
		head := fmt.Sprintf("POST /orders HTTP/1.1\r\nHost: h\r\nIdempotency-Key: %d\r\nContent-Type: %s\r\n", i, body[0])
		wantRefusals(t, addr, refusal{head + sized(body[1]), "", " 200 "})
	}
	wantPeakBelow(t, p, upload)
}

func TestTenThousandConnectionsAreHeld(t *testing.T) {
	const most = 10_000
	t.Run("RESP", func(t *testing.T) {
		s := testkit.Serve(t, "--memory", "--max-memory", "32MiB")
		clients := hold(t, s.RESP, most, "PING\r\n", "+PONG")
		wantRefusals(t, s.RESP, refusal{"", "", "max number of clients"})
		askAll(clients, "PING\r\n", "+PONG")
		wantPeakBelow(t, s.Process, 64*mib+most*40<<10)
	})
	t.Run("HTTP", func(t *testing.T) {
		const request = "HEAD /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
		s := testkit.Serve(t, "--memory", "--max-memory", "32MiB")
		clients := hold(t, s.HTTP, most, request, "\r\n")
		next := dial(t, s.HTTP)
		next.send([]byte(request))
		askAll(clients, request, "\r\n")
		must(t, next.SetReadDeadline(time.Now().Add(50*time.Millisecond)))
		if _, err := next.in.Peek(1); err == nil {
			t.Error("a connection past the limit was served")
		}
		clients[0].Close()
		askAll([]client{next}, request, "\r\n")
		wantPeakBelow(t, s.Process, 64*mib+most*40<<10)
	})
}

// hold opens connections a few at a time, so that the listener's queue holds them.
func hold(t *testing.T, addr string, count int, request, last string) (clients []client) {
	const step = 100
	for len(clients) < count {
		for range step {
			clients = append(clients, dial(t, addr))
		}
		askAll(clients[len(clients)-step:], request, last)
	}
	return clients
}

// askAll sends each client's request, and reads up to the line that starts with last.
func askAll(clients []client, request, last string) {
	for _, c := range clients {
		c.send([]byte(request))
	}
	for _, c := range clients {
		for line := ""; !strings.HasPrefix(line, last); {
			var err error
			line, err = c.in.ReadString('\n')
			must(c.t, err)
		}
	}
}
