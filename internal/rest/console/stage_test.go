package console_test

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/server"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/store/valkeystore"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// A stage starts and controls what browser/rig.js asks for. Servers run in this
// process, so that their clocks move only when told to.
type stage struct {
	valkey        bool
	ca, cert, key string

	mu     sync.Mutex
	actors []actor
}

// An actor is something that runs, as its commands by name.
type actor map[string]func(argument string) any

// listen returns the URL of the stage.
func (s *stage) listen(t *testing.T) string {
	mux := http.NewServeMux()
	handle := func(path string, do func(r *http.Request, body string) any) {
		mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
			s.mu.Lock()
			defer s.mu.Unlock()
			_ = json.NewEncoder(w).Encode(do(r, string(testkit.Must(io.ReadAll(r.Body))))) // the script notices
		})
	}
	handle("/serve", func(_ *http.Request, config string) any { return s.serve(t, config) })
	handle("/proxy", func(r *http.Request, config string) any { return s.proxy(t, config, r.URL.Query().Get("server")) })
	handle("/demo", func(*http.Request, string) any { return s.demo(t) })
	handle("/{id}/{command}", func(r *http.Request, argument string) any {
		return s.actors[testkit.Must(strconv.Atoi(r.PathValue("id")))][r.PathValue("command")](argument)
	})
	control := httptest.NewServer(mux)
	t.Cleanup(control.Close)
	return control.URL
}

func (s *stage) add(a actor) int {
	s.actors = append(s.actors, a)
	return len(s.actors) - 1
}

func (s *stage) url(address any) string {
	if s.cert != "" {
		return "https://" + address.(string)
	}
	return "http://" + address.(string)
}

func command(steps ...func()) func(string) any {
	return func(string) any {
		for _, step := range steps {
			step()
		}
		return nil
	}
}

func (s *stage) serve(t *testing.T, config string) any {
	var ahead atomic.Int64
	began := time.Now()
	clock := func() time.Time { return began.Add(time.Duration(ahead.Load())) }
	cfg := server.Config{
		RESP: testkit.FreeAddr(t), HTTP: testkit.FreeAddr(t), TLSCert: s.cert, TLSKey: s.key, Logger: slog.New(slog.DiscardHandler),
		Node: node.Config{Clock: clock, Relaxed: true, MaxMemory: 1 << 30}, DrainTimeout: 100 * time.Millisecond,
	}
	if config != "" {
		cfg.ConfigFile = testkit.WriteFile(t, "penstock.yaml", config)
	}
	a, endStore := actor{}, func() {}
	if s.valkey {
		store := testkit.StartValkey(t)
		cfg.Node.Connect, endStore = valkeystore.At(store.URL), store.Kill
		a["pause-store"], a["resume-store"] = command(store.Pause), command(store.Resume)
	} else {
		cfg.Node.Dir = t.TempDir()
	}
	stop := start(t, cfg)
	relay := testkit.NewRelay(t, cfg.HTTP)
	a["pause"], a["resume"] = command(relay.Stall), command(relay.Restore)
	a["restart"] = command(func() { stop() }, func() { stop = start(t, cfg) })
	a["stop"] = command(relay.Cut, func() { stop() }, endStore)
	a["advance"] = func(ms string) any {
		ahead.Add(int64(time.Duration(testkit.Must(strconv.Atoi(ms))) * time.Millisecond))
		return clock().UnixMilli()
	}
	return map[string]any{"id": s.add(a), "url": s.url(relay.Addr), "resp": cfg.RESP}
}

// start runs a server until stop is called or the test ends.
func start(t *testing.T, cfg server.Config) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	ready, stopped := make(chan struct{}), make(chan error, 1)
	cfg.Ready = func(map[string]string) { close(ready) }
	go func() { stopped <- server.Run(ctx, cfg) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-stopped; err != nil {
			t.Errorf("the server ended with %v", err)
		}
	})
	select {
	case <-ready:
		t.Cleanup(stop)
	case err := <-stopped:
		cancel()
		t.Fatalf("the server did not start: %v", err)
	}
	return stop
}

// service answers with the number of the call, in the language asked for. The query can pad and gzip that.
func service() http.HandlerFunc {
	var calls atomic.Int64
	return func(w http.ResponseWriter, r *http.Request) {
		body := "call " + strconv.FormatInt(calls.Add(1), 10)
		size, _ := strconv.Atoi(r.URL.Query().Get("size")) // zero without one
		w.Header().Set("Vary", "Accept-Language")
		w.Header().Set("Content-Language", r.Header.Get("Accept-Language"))
		out := io.Writer(w)
		if r.URL.Query().Has("gzip") {
			w.Header().Set("Content-Encoding", "gzip")
			zipped := gzip.NewWriter(w)
			defer zipped.Close()
			out = zipped
		}
		_, _ = io.WriteString(out, body+strings.Repeat(".", max(size-len(body), 0))) // the script notices
	}
}

// proxy starts one before [service]. Without a server it has its own store and console.
func (s *stage) proxy(t *testing.T, config, server string) any {
	upstream := httptest.NewServer(service())
	t.Cleanup(upstream.Close)
	args := []string{"proxy", "--listen", "127.0.0.1:0", "--upstream", upstream.URL, "--config", testkit.WriteFile(t, "proxy.yaml", config)}
	if server == "" {
		args = append(args, "--memory", "--http", "127.0.0.1:0")
	} else {
		args = append(args, "--server", server, "--key", os.Getenv("APP_KEY"))
	}
	if s.cert != "" {
		args = append(args, "--tls-cert", s.cert, "--tls-key", s.key)
		if server != "" {
			args = append(args, "--server-ca", s.ca)
		}
	}
	p := testkit.Penstock(t, args...)
	ready := p.WaitLog("ready")
	return map[string]any{"id": s.add(actor{"stop": command(p.Kill)}), "url": s.url(ready["http"]), "front": s.url(ready["listen"])}
}

func (s *stage) demo(t *testing.T) any {
	p := testkit.Penstock(t, "demo", "--http", "127.0.0.1:0")
	url := regexp.MustCompile(`PENSTOCK_URL=(\S+)\n`)
	testkit.Eventually(t, "the demo's directions", func() bool { return url.MatchString(p.Output()) })
	return map[string]any{"id": s.add(actor{"stop": command(p.Kill)}), "url": url.FindStringSubmatch(p.Output())[1]}
}
