package server_test

import (
	"crypto/ed25519"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/go-jose/go-jose/v4"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestAReloadKeepsTheKeysOfAnIssuerThatIsDown(t *testing.T) {
	t.Parallel()
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	signer := testkit.Must(jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: key}, nil))
	token := testkit.Must(testkit.Must(signer.Sign([]byte(`{"exp": 4102444800}`))).CompactSerialize())
	var down atomic.Bool
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if down.Load() {
			w.WriteHeader(http.StatusBadGateway)
		}
		_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: key.Public()}}})
	}))
	defer issuer.Close()
	upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer upstream.Close()

	file := testkit.WriteFile(t, "penstock.yaml", "jwt: {jwks_url: '"+issuer.URL+"'}\nroutes: [{path: /*, token: required}]")
	server := testkit.Serve(t, "--memory", "--config", file)
	proxy := testkit.Penstock(t, "proxy", "--memory", "--config", file, "--listen", "127.0.0.1:0", "--upstream", upstream.URL)
	admitted := func(when string) {
		for _, url := range []string{"http://" + server.HTTP + "/v1/gateway/envoy/a", "http://" + proxy.WaitLog("ready")["listen"].(string)} {
			request := testkit.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil))
			request.Header.Set("Authorization", "Bearer "+token)
			response := testkit.Must(http.DefaultClient.Do(request))
			response.Body.Close()
			if response.StatusCode != http.StatusOK {
				t.Errorf("%s, %s answers %s", when, url, response.Status)
			}
		}
	}

	admitted("at first")
	down.Store(true)
	for _, p := range []*testkit.Process{server.Process, proxy} {
		p.Signal(syscall.SIGHUP)
		p.WaitLog("config reloaded")
	}
	admitted("after a reload")
}
