package proxy

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// raw writes all of a request before it returns, as simple clients do.
func (g *rig) raw(request string) net.Conn {
	g.t.Helper()
	conn := testkit.Must(net.Dial("tcp", g.addr))
	g.t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(testkit.Timeout))
	if _, err := io.WriteString(conn, request); err != nil {
		g.t.Errorf("the upload failed: %v", err)
	}
	return conn
}

func post(size int, headers string) string {
	return fmt.Sprintf("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n%s\r\n", size, headers)
}

func TestRefusalOfAnUnreadBodyArrives(t *testing.T) {
	t.Parallel()
	g := newRig(t, idempotent(""), func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		fmt.Fprint(conn, "HTTP/1.1 401 Unauthorized\r\nConnection: close\r\nContent-Length: 2\r\n\r\nno") // or the next request could race the close
		conn.Close()
	})
	for i := range 10 {
		body := strings.Repeat("x", (1+i%5)<<20)
		for _, headers := range []string{"", fmt.Sprintf("Idempotency-Key: %d\r\n", i)} {
			g.read(g.raw(post(len(body), headers) + body)).is(401).says("no")
		}
	}
}

func TestOwnRefusalOfALargeBodyArrives(t *testing.T) {
	g := newRig(t, idempotent("required: true"), numbered())
	g.read(g.raw(post(16<<20, "") + strings.Repeat("x", 16<<20))).isProblem(problem.KeyMissing)
}

func TestRefusedUploadIsNeverAskedFor(t *testing.T) {
	g := newRig(t, "{}", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
	if line, err := bufio.NewReader(g.raw(post(5, "Expect: 100-continue\r\n"))).ReadString('\n'); !strings.Contains(line, "401") {
		t.Errorf("got %q, %v", line, err)
	}
}

func TestUnreadBodyIsNeverTakenForARequest(t *testing.T) {
	const hidden = "GET /hidden HTTP/1.1\r\nHost: a\r\n\r\n"
	g := newRig(t, "{}", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Connection", "close")
		fmt.Fprint(w, "early")
	})
	conn := g.raw(post(8192+len(hidden), "") + strings.Repeat("x", 8192))
	g.read(conn).says("early")
	fmt.Fprint(conn, hidden)
	if rest, err := io.ReadAll(conn); len(rest) > 0 || err != nil {
		t.Errorf("after the answer came %q, %v", rest, err)
	}
	g.wantCalls(1)
}

func TestUpstreamThatTakesNoBodyTimesOut(t *testing.T) {
	l := newLatch(t)
	g := newRig(t, "{}", func(http.ResponseWriter, *http.Request) { l.hold() }, func(o *Options) { o.UpstreamTimeout = 20 * time.Millisecond })
	g.read(g.raw(post(32<<20, "") + strings.Repeat("x", 32<<20))).isProblem(problem.UpstreamTimeout)
}

func TestOldClientsGetNoInterimAnswers(t *testing.T) {
	g := newRig(t, "{}", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusEarlyHints) })
	if line, err := bufio.NewReader(g.raw("GET / HTTP/1.0\r\n\r\n")).ReadString('\n'); !strings.Contains(line, "200") {
		t.Errorf("got %q, %v", line, err)
	}
}
