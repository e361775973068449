package main

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
)

// billingConfig has two routes with the same limit, of which one adds a key and a meter.
const billingConfig = `
policies:
  plain:
    limits: [&rate {name: rate, algorithm: token_bucket, limit: 1000, period: 1h, burst: 1000000}]
  billed: {meter: true, limits: [*rate]}
routes:
  - {path: /plain, tenant: {header: X-Tenant}, limit: {policy: plain, on_outage: deny}}
  - {path: /billed, api_key: required, limit: {policy: billed, on_outage: deny}}
`

const customers = 1000

func billingRows() []row {
	// Both sides send both headers, so that only the work differs.
	script := fmt.Sprintf(`function variant(i)
  wrk.headers["X-Tenant"] = "tenant" .. i %% %d
  wrk.headers["Authorization"] = "Bearer the-secret-api-key-of-tenant" .. i %% %[1]d
end`, customers)
	through := func(path string) side {
		return func(l *lab) func() (sample, error) {
			addr, api := l.freeAddr(), l.freeAddr()
			server := l.start(api, l.penstock, "serve", "--resp", addr, "--http", api, "--data", l.newDir(), "--config", l.file(billingConfig))
			for i := 0; i < customers && l.err == nil; i++ {
				l.check(l.importKey(api, fmt.Sprint("tenant", i)))
			}
			proxy := l.startProxyWith(billingConfig, l.startService(bareService, "").addr, "--server", addr)
			return l.wrk(proxy.addr+path, script, proxy, server)
		}
	}
	return []row{{name: "Request through the proxy with an API key and a meter", beside: "the same limit with neither",
		unit: perSecond, target: 0.9, ours: through("/billed"), theirs: through("/plain")}}
}

func (l *lab) importKey(api, tenant string) error {
	body := fmt.Sprintf(`{"name": "bench", "sha256": "%x"}`, sha256.Sum256([]byte("the-secret-api-key-of-"+tenant)))
	request, err := http.NewRequestWithContext(l.ctx, http.MethodPost, "http://"+api+"/v1/admin/tenants/"+tenant+"/api-keys", strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	answer, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	if answer.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("importing an API key: %s", answer.Status)
	}
	return nil
}
