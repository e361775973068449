package proxy

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// socketPair returns the two ends of a TCP connection.
func socketPair(t *testing.T) (ours, theirs *net.TCPConn) {
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	ours = testkit.Must(net.Dial("tcp", listener.Addr().String())).(*net.TCPConn)
	theirs = testkit.Must(listener.Accept()).(*net.TCPConn)
	t.Cleanup(func() { ours.Close(); theirs.Close() })
	return ours, theirs
}

func abort(conn *net.TCPConn) {
	_ = conn.SetLinger(0)
	conn.Close()
}

func TestWhetherARequestMayHaveArrived(t *testing.T) {
	const request = "POST / HTTP/1.1\r\n\r\n"
	// The steps of the proxy are in lower case, and those of the upstream in capitals.
	for steps, want := range map[string]bool{
		"CLOSE notice begin write read":                 false,
		"HALF notice begin write read":                  false,
		"ABORT notice begin write read":                 false,
		"begin CLOSE read write":                        false,
		"begin CLOSE write read":                        false,
		"begin CLOSE write write read":                  false,
		"begin write READ begin CLOSE write read":       false,
		"begin write READ CLOSE read":                   true,
		"begin write READ ABORT read":                   true,
		"begin write READ ABORT notice write read":      true,
		"begin write PART CLOSE read":                   true,
		"begin write CLOSE read":                        true, // looks the same as the last
		"begin HALF write READ read":                    true,
		"begin write READ begin write READ ABORT read":  true,
		"begin write READ begin write READ CLOSE read":  true,
		"SLOW begin write READ ABORT read":              true,
		"SLOW begin write READ ABORT notice write read": true,
	} {
		t.Run(steps, func(t *testing.T) {
			ours, theirs := socketPair(t)
			conn := newUpstreamConn(ours)
			var d *delivery
			for step := range strings.FieldsSeq(steps) {
				switch step {
				case "begin":
					d = conn.deliver()
				case "write":
					_, _ = conn.write([]byte(request))
				case "read":
					_, _ = conn.Read(make([]byte, 1))
				case "notice":
					for !conn.state().peerClosed {
						runtime.Gosched()
					}
				case "SLOW":
					delayAcks(theirs)
				case "READ":
					testkit.Must(io.ReadFull(theirs, make([]byte, len(request))))
				case "PART":
					testkit.Must(theirs.Read(make([]byte, 1)))
				case "CLOSE":
					theirs.Close()
				case "HALF":
					_ = theirs.CloseWrite()
				case "ABORT":
					abort(theirs)
				}
			}
			if got := d.mayHaveArrived(); got != want {
				t.Errorf("may have arrived: %v, want %v", got, want)
			}
		})
	}
}

func delayAcks(conn *net.TCPConn) {
	_ = testkit.Must(conn.SyscallConn()).Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_QUICKACK, 0)
	})
}

func TestRequestOnAClosedConnectionDoesNotHoldItsKey(t *testing.T) {
	for _, body := range []string{"", "amount=5"} {
		var closed atomic.Bool
		g := newRig(t, idempotent(""), numbered())
		front := g.proxy.handler
		g.proxy.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			front.ServeHTTP(w, r.WithContext(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{
				GotConn: func(info httptrace.GotConnInfo) {
					if info.Reused && !closed.Swap(true) {
						g.upstream.CloseClientConnections()
					}
				},
			})))
		})
		for i := 0; !closed.Load() && !t.Failed(); i++ { // until a connection is reused
			key := fmt.Sprint("Idempotency-Key: ", i)
			if a := g.send("POST / "+body, key); a.status != http.StatusOK {
				a.isProblem(problem.UpstreamUnreachable)
			}
			g.send("POST / "+body, key).says(fmt.Sprint(i + 1))
		}
	}
}

func TestResetAfterTheRequestRanHoldsItsKey(t *testing.T) {
	for _, size := range []int{0, 10, 4 << 20} {
		g := newRig(t, idempotent(""), func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost { // acts on the headers alone
				conn, _, _ := http.NewResponseController(w).Hijack()
				abort(conn.(*net.TCPConn))
			}
		})
		g.send("GET /").is(200)
		request := "POST / " + strings.Repeat("x", size)
		g.send(request, key).isProblem(problem.UpstreamLost)
		g.send(request, key).isProblem(problem.OutcomeUnknown)
		g.wantCalls(2)
	}
}
