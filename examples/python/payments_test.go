package python_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// startPayments runs the service behind a real proxy, and returns a function that
// pays. The first attempt at a payment goes to first, and reaches the service only through that.
func startPayments(t *testing.T, first func(service http.Handler, r *http.Request)) (pay func(key string) (int, string)) {
	addr := testkit.FreeAddr(t)
	_, port, _ := net.SplitHostPort(addr)
	testkit.Start(t, exec.Command(testkit.Need(t, "python3"), "-I", "-S", "payments.py", port, filepath.Join(t.TempDir(), "db")))
	testkit.Eventually(t, "the service to listen", func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	service := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: addr})
	network := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Idempotency-Attempt") == "1" {
			first(service, r.Clone(context.Background()))
			panic(http.ErrAbortHandler)
		}
		service.ServeHTTP(w, r)
	}))
	t.Cleanup(network.Close)
	config := testkit.Must(filepath.Abs("payments.yaml"))
	proxy := testkit.Penstock(t, "proxy", "--memory", "--listen", "127.0.0.1:0", "--upstream", network.URL, "--config", config)
	front := "http://" + proxy.WaitLog("ready")["listen"].(string)

	return func(key string) (status int, body string) {
		testkit.Eventually(t, "a final answer", func() bool {
			r := testkit.Must(http.NewRequest(http.MethodPost, front+"/payments", strings.NewReader(`{"amount": 5}`)))
			r.Header = http.Header{"Idempotency-Key": {key}, "X-Tenant": {"café"}, "X-User": {"ann:1"}}
			response := testkit.Must(http.DefaultClient.Do(r))
			defer response.Body.Close()
			status, body = response.StatusCode, string(testkit.Must(io.ReadAll(response.Body)))
			return status != http.StatusBadGateway && status != http.StatusConflict
		})
		return status, body
	}
}

const (
	receipt = `{"id": 1, "amount": 5}`
	awkward = `"pay \"42\" é";v=1`
)

func TestPaymentWhoseAnswerWasLostIsFound(t *testing.T) {
	t.Parallel()
	pay := startPayments(t, func(service http.Handler, r *http.Request) {
		r.Body = io.NopCloser(strings.NewReader(`{"amount": 7}`)) // to tell this run from a second
		service.ServeHTTP(httptest.NewRecorder(), r)
	})
	if status, body := pay(awkward); status != http.StatusCreated || body != `{"id": 1, "amount": 7}` {
		t.Errorf("got %d %s", status, body)
	}
}

func TestStalledAttemptIsFencedOff(t *testing.T) {
	t.Parallel()
	body, resume := io.Pipe()
	late, ended := httptest.NewRecorder(), make(chan struct{})
	pay := startPayments(t, func(service http.Handler, r *http.Request) {
		r.Body = body
		go func() {
			defer close(ended)
			service.ServeHTTP(late, r)
		}()
		_, _ = io.WriteString(resume, `{"amount"`) // the service's handler now waits for the rest
	})
	if status, body := pay(awkward); status != http.StatusCreated || body != receipt {
		t.Errorf("the retry got %d %s", status, body)
	}
	_, _ = io.WriteString(resume, ": 5}")
	resume.Close()
	if <-ended; late.Code != http.StatusServiceUnavailable {
		t.Errorf("the stalled attempt got %d %s", late.Code, late.Body)
	}
	if status, body := pay(awkward); status != http.StatusCreated || body != receipt {
		t.Errorf("a later retry got %d %s", status, body)
	}
}
