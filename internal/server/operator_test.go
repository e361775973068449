package server_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

const operatorSecret, serviceSecret = "secret-of-the-operator", "secret-of-the-service"

func serveOperatorAndService(t *testing.T) *testkit.Server {
	return testkit.Serve(t, "--memory", "--config", testkit.WriteFile(t, "penstock.yaml", fmt.Sprintf(`
access_keys:
  - {name: ops, secret_file: %q, role: admin, scripts: true}
  - {name: shop, secret_file: %q, role: app}`, testkit.WriteFile(t, "ops", operatorSecret), testkit.WriteFile(t, "shop", serviceSecret))))
}

func TestProfilesAreForAdmins(t *testing.T) {
	t.Parallel()
	s := serveOperatorAndService(t)
	for _, test := range []struct {
		secret, path string
		status       int
		says         string
	}{
		{"", "goroutine?debug=1", 401, "access key"},
		{serviceSecret, "goroutine?debug=1", 403, "admin"},
		{serviceSecret, "profile?seconds=1", 403, "admin"},
		{operatorSecret, "goroutine?debug=1", 200, "server.Run"},
		{operatorSecret, "", 200, "heap"},
		{operatorSecret, "cmdline", 404, "Unknown profile"},
	} {
		req, _ := http.NewRequest(http.MethodGet, s.URL+"/debug/pprof/"+test.path, nil)
		req.Header.Set("Authorization", "Bearer "+test.secret)
		res, err := http.DefaultClient.Do(req)
		testkit.NoError(t, err)
		body, _ := io.ReadAll(res.Body)
		res.Body.Close()
		if res.StatusCode != test.status || !strings.Contains(string(body), test.says) {
			t.Errorf("%s as %q: %s %.200s", test.path, test.secret, res.Status, body)
		}
	}
}

func TestOperatorsAreLoggedAndServicesAreNot(t *testing.T) {
	t.Parallel()
	s := serveOperatorAndService(t)
	for _, secret := range []string{serviceSecret, operatorSecret} {
		rest := newREST(t, s, nil).as(secret)
		rest.call(204, "POST /v1/cache/invalidate", `{"tags": ["catalog"]}`)
		rest.call(204, "POST /v1/revocations/subject", `{"sub": "ada"}`)
		resp := newRESP(t, s, nil)
		for _, command := range []string{"AUTH " + secret, "SET k v", "IDEM.SETTLE pay private", "MULTI", "FLUSHDB", "EXEC"} {
			_, err := resp.try(command)
			testkit.NoError(t, err)
		}
	}
	s.Stop()
	var got []string
	for _, record := range s.Logs("admin change") {
		got = append(got, fmt.Sprint(record["by"], ": ", record["action"]))
	}
	for _, record := range s.Logs("admin command") {
		got = append(got, fmt.Sprint(record["by"], ": ", record["command"]))
	}
	want := []string{
		"ops: purge", "ops: revoke subject",
		"shop: IDEM.SETTLE pay", "ops: IDEM.SETTLE pay", "ops: FLUSHDB",
	}
	if !slices.Equal(got, want) {
		t.Errorf("logged %q, want %q", got, want)
	}
}
