//go:build unix

package faults_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/test/resptest"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestAPausedHolderServesNothingOldWhenItWakes(t *testing.T) {
	for name, store := range map[string]func(*testing.T) []string{
		"embedded": func(*testing.T) []string { return []string{"--memory"} },
		"valkey":   func(t *testing.T) []string { return []string{"--backend", testkit.StartValkey(t).URL} },
	} {
		t.Run(name, func(t *testing.T) {
			var edition atomic.Int64
			origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Cache-Tag", "menu")
				fmt.Fprint(w, edition.Load())
			}))
			defer origin.Close()
			server := testkit.Serve(t, store(t)...)
			relay, addr := testkit.NewRelay(t, server.RESP), testkit.FreeAddr(t)
			proxy := testkit.Penstock(t, "proxy", "--listen", addr, "--upstream", origin.URL, "--server", relay.Addr,
				"--config", testkit.WriteFile(t, "f.yaml", "routes: [{path: /*, cache: {ttl: 1h, timeout: 1m}}]"))
			proxy.WaitLog("ready")
			admin := &resptest.Client{Addr: server.RESP, Timeout: testkit.Timeout}
			defer admin.Close()

			wantLatest := func() {
				resp, err := http.Get("http://" + addr)
				testkit.NoError(t, err)
				defer resp.Body.Close()
				if body, _ := io.ReadAll(resp.Body); string(body) != fmt.Sprint(edition.Load()) {
					t.Fatalf("got edition %s, want %d", body, edition.Load())
				}
			}
			for range 3 {
				for range 100 {
					wantLatest()
				}
				relay.Stall() // so that no recall awaits it when it wakes
				proxy.Pause()
				edition.Add(1)
				if answer, err := admin.Do("INVALIDATE", "TAG", "menu"); answer != "+OK" {
					t.Fatalf("the invalidation got %s, %v", answer, err)
				}
				proxy.Resume()
				time.AfterFunc(50*time.Millisecond, relay.Restore)
				wantLatest()
			}
		})
	}
}
