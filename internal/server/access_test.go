package server_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestKeysHoldOnEveryProtocolAndAcrossRestarts(t *testing.T) {
	t.Parallel()
	const rootSecret = "root-secret-from-a-file"
	config := fmt.Sprintf("access_keys: [{name: root, role: admin, secret_file: %q}]", testkit.WriteFile(t, "root", rootSecret+"\n"))
	s := testkit.Serve(t, "--log-level", "debug", "--config", testkit.WriteFile(t, "penstock.yaml", config))
	rest := newREST(t, s, nil)
	rest.call(401, "POST /v1/limits/check", limitCheck)
	newRESP(t, s, nil).call("GET k", "-NOAUTH")
	secret := rest.as(rootSecret).call(201, "PUT /v1/admin/keys/shop", `{"role": "app", "namespace": "shop"}`).Secret
	written := s.Output()

	s.Restart()
	shop := newRESP(t, s, nil)
	shop.call("AUTH "+secret, "+OK")
	shop.call("LIMIT logins 10 3600000", ":9")
	for key, want := range map[string]int{secret: 8, rootSecret: 9} {
		if got := rest.as(key).call(200, "POST /v1/limits/check", limitCheck).Remaining; got != want {
			t.Errorf("remaining = %d, want %d", got, want)
		}
	}
	rest.as(rootSecret).call(204, "DELETE /v1/admin/keys/shop", "")
	if reply, err := shop.try("GET k"); err == nil && !strings.HasPrefix(reply, "-") {
		t.Errorf("a revoked connection got %q", reply)
	}

	s.Stop()
	written += s.Output()
	files, err := filepath.Glob(filepath.Join(s.Dir, "*"))
	testkit.NoError(t, err)
	for _, file := range files {
		data, err := os.ReadFile(file)
		testkit.NoError(t, err)
		written += string(data)
	}
	if len(files) == 0 || strings.Contains(written, secret) || strings.Contains(written, rootSecret) {
		t.Errorf("a secret is in the log or in one of %v", files)
	}
}

func TestTLSOnEveryListenerWithRenewal(t *testing.T) {
	t.Parallel()
	ca := testkit.NewCA(t)
	certFile, keyFile := ca.Issue("old")
	s := testkit.Serve(t, "--memory", "--tls-cert", certFile, "--tls-key", keyFile)
	newREST(t, s, ca.ClientConfig()).call(200, "POST /v1/limits/check", limitCheck)
	resp := newRESP(t, s, ca.ClientConfig())
	resp.call("PING", "+PONG")
	if reply, _ := newRESP(t, s, nil).try("PING"); reply == "+PONG" {
		t.Error("RESP answered without TLS")
	}

	newCert, newKey := ca.Issue("new")
	testkit.NoError(t, os.Rename(newCert, certFile))
	testkit.NoError(t, os.Rename(newKey, keyFile))
	for _, addr := range []string{s.RESP, s.HTTP} {
		testkit.Eventually(t, "the new certificate", func() bool {
			conn, err := tls.Dial("tcp", addr, ca.ClientConfig())
			testkit.NoError(t, err)
			defer conn.Close()
			return conn.ConnectionState().PeerCertificates[0].Subject.CommonName == "new"
		})
	}
	resp.call("PING", "+PONG")
	s.Stop()
}

func TestHTTPSentToTheRESPPortRunsNothing(t *testing.T) {
	t.Parallel()
	s := testkit.Serve(t, "--memory")
	client := http.Client{Timeout: testkit.Timeout}
	if res, err := client.Post("http://"+s.RESP, "text/plain", strings.NewReader("\r\nSET k v\r\n")); err == nil {
		res.Body.Close()
	}
	newRESP(t, s, nil).call("EXISTS k", ":0")
}
