package bounds_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// A site is a proxy before a service with a large page, logins and payments.
type site struct {
	*testkit.Process
	t     testing.TB
	addr  string
	fills atomic.Int64
}

// patient is a route's setting for a test, which must not depend on speed.
const patient = "timeout: 30s"

// newSite adds timeout, which may be empty, to the settings of each route.
func newSite(t testing.TB, pageSize int, timeout string, args ...string) *site {
	s, page := &site{t: t}, make([]byte, pageSize)
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if n, _ := io.Copy(io.Discard, r.Body); r.URL.Path != "/page" {
			fmt.Fprint(w, n)
			return
		}
		s.fills.Add(1)
		_, _ = w.Write(page)
	}))
	t.Cleanup(upstream.Close)
	config := testkit.WriteFile(t, "penstock.yaml", strings.ReplaceAll(`routes:
  - {path: /page, cache: {ttl: 1h, TIMEOUT}}
  - {path: /login, limit: {limits: [{name: logins, limit: 1, period: 1h}], TIMEOUT}}
  - {path: /pay, idempotency: {TIMEOUT}}`, "TIMEOUT", timeout))
	s.Process = testkit.Penstock(t, append([]string{"proxy", "--listen", "127.0.0.1:0", "--upstream", upstream.URL, "--config", config}, args...)...)
	s.addr, _ = s.WaitLog("ready")["listen"].(string)
	return s
}

// call returns the status and the length of the answer, or zeros.
func (s *site) call(method, path, key string) (status int, size int64) {
	r, _ := http.NewRequestWithContext(s.t.Context(), method, "http://"+s.addr+path, nil)
	r.Header.Set("Idempotency-Key", key)
	answer, err := http.DefaultClient.Do(r)
	if err != nil {
		return 0, 0
	}
	defer answer.Body.Close()
	size, _ = io.Copy(io.Discard, answer.Body)
	return answer.StatusCode, size
}

// withhold starts uploads that lack their last byte.
func withhold(t testing.TB, addr, head string, count, size int) (uploads []client) {
	body := []byte(`{"value":"` + strings.Repeat("A", size-12) + `"`)
	for i := range count {
		c := dial(t, addr)
		c.send(fmt.Appendf(nil, "%s HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nIdempotency-Key: %d\r\nContent-Length: %d\r\n\r\n", head, i, size))
		c.send(body)
		uploads = append(uploads, c)
	}
	return uploads
}

func (c client) finishUpload() (status int, body string) {
	c.send([]byte("}"))
	answer, err := http.ReadResponse(c.in, nil)
	must(c.t, err)
	defer answer.Body.Close()
	text, _ := io.ReadAll(answer.Body)
	return answer.StatusCode, string(text)
}

func withheldUploads(t testing.TB, count, finished, size int) *site {
	s := newSite(t, 0, patient, "--memory")
	uploads := withhold(t, s.addr, "POST /pay", count, size)
	if status, _ := s.call(http.MethodPost, "/pay", "small"); status != http.StatusOK {
		t.Errorf("a payment beside the uploads got %d", status)
	}
	var wg sync.WaitGroup
	for _, c := range uploads[count-finished:] {
		wg.Go(func() {
			if status, body := c.finishUpload(); status != http.StatusOK || body != fmt.Sprint(size) {
				t.Errorf("an upload got %d %s", status, body)
			}
		})
	}
	wg.Wait()
	return s
}

func TestWithheldUploadsTakeBoundedMemory(t *testing.T) {
	t.Setenv("GOGC", "25") // or garbage would hide what is held
	wantPeakBelow(t, withheldUploads(t, 90, 1, 2*mib).Process, 130*mib)

	s := testkit.Serve(t, "--memory")
	uploads := withhold(t, s.HTTP, "POST /v1/cache/get", 90, 2*mib)
	if status, body := uploads[89].finishUpload(); !strings.Contains(body, "is not a field") {
		t.Errorf("REST has not read the body: %d %s", status, body)
	}
	wantPeakBelow(t, s.Process, 130*mib)
}

func BenchmarkWithheldUploads(b *testing.B) {
	for b.Loop() {
		b.ReportMetric(float64(withheldUploads(b, 90, 90, 10_000_000).Usage().Peak/mib), "peak-MiB")
	}
}

// A narrows passes connections on to a server. While it is shut, it stops those that carry a page.
type narrows struct {
	shut  sync.RWMutex
	stuck atomic.Bool
}

func (n *narrows) before(t *testing.T, server string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial("tcp", server); err == nil {
				go func() { _, _ = io.Copy(far, near); far.Close() }()
				go func() { _, _ = io.Copy(&narrowed{narrows: n, to: near}, far); near.Close() }()
			}
		}
	}()
	return listener.Addr().String()
}

type narrowed struct {
	*narrows
	to     io.Writer
	passed int
}

func (n *narrowed) Write(p []byte) (int, error) {
	if n.passed += len(p); n.passed > 100_000 { // more than all the small replies together
		n.stuck.Store(true)
		n.shut.RLock()
		defer n.shut.RUnlock()
	}
	return n.to.Write(p)
}

// read has clients get the page, each several times, and returns the wait for them.
func (s *site) read(clients, times, size int) (wait func()) {
	var wg sync.WaitGroup
	for range clients {
		wg.Go(func() {
			for range times {
				if status, got := s.call(http.MethodGet, "/page", ""); status != http.StatusOK || got != int64(size) {
					s.t.Errorf("a reader got %d with %d bytes", status, got)
				}
			}
		})
	}
	return wg.Wait
}

// logIn tries ten logins past the limit, and returns how long each took.
func (s *site) logIn() (took []time.Duration) {
	for range 10 {
		began := time.Now()
		if status, _ := s.call(http.MethodPost, "/login", ""); status != http.StatusTooManyRequests {
			s.t.Errorf("a login past the limit got %d", status)
		}
		took = append(took, time.Since(began))
	}
	return took
}

func TestChecksDoNotQueueBehindALargePage(t *testing.T) {
	t.Parallel()
	const size = 400_000
	var network narrows
	s := newSite(t, size, patient, "--server", network.before(t, testkit.Serve(t, "--memory").RESP))
	s.read(1, 1, size)()
	s.call(http.MethodPost, "/login", "")

	network.shut.Lock()
	network.stuck.Store(false)
	wait := s.read(50, 1, size)
	testkit.Eventually(t, "the page to be under way", network.stuck.Load)
	s.logIn()
	network.shut.Unlock()
	if wait(); s.fills.Load() != 1 {
		t.Errorf("the page was built %d times", s.fills.Load())
	}
}

func BenchmarkChecksBesideALargePage(b *testing.B) {
	const size = 4_000_000
	for b.Loop() {
		server := testkit.Serve(b, "--memory")
		s := newSite(b, size, "", "--server", server.RESP)
		s.read(1, 1, size)()
		s.call(http.MethodPost, "/login", "")
		wait := s.read(200, 5, size)
		time.Sleep(200 * time.Millisecond)
		slowest := slices.Max(s.logIn())
		wait()
		b.ReportMetric(slowest.Seconds()*1000, "slowest-login-ms")
		b.ReportMetric(float64(s.fills.Load()), "fills")
		b.ReportMetric(float64(s.Usage().Peak/mib), "proxy-MiB")
		b.ReportMetric(float64(server.Usage().Peak/mib), "server-MiB")
	}
}
