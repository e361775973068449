package main

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"
)

// floodConfig serves every flood, and the quiet tenant beside it.
const floodConfig = `
policies:
  api:
    limits:
      - {name: rate, algorithm: token_bucket, limit: 1000000, period: 1m}
      - {name: monthly, limit: 1000000000, period: month}
routes:
  - path: /page
    cache: {ttl: 1h}
  - path: /open/*
    idempotency: true
  - path: /*
    tenant: {header: X-Api-Key, hash: true}
    limit: {policy: api, on_outage: deny}
    idempotency: true
`

func quietRows() (rows []row) {
	for _, f := range floods {
		rows = append(rows, row{name: "A quiet tenant's p99 beside " + f.name, beside: "the same at rest", unit: milliseconds, target: 1.0 / 3,
			ours: f.quietTenant(true), theirs: f.quietTenant(false)})
	}
	return rows
}

// quietTenant pays through a proxy and a server, which f floods during its turns or never.
func (f flood) quietTenant(flooded bool) side {
	return func(l *lab) func() (sample, error) {
		store := []string{"--data", l.newDir(), "--max-memory", f.memory}
		if f.onValkey {
			store = []string{"--backend", "valkey://" + l.startValkey(everySecond, "--maxmemory", f.memory).addr}
		}
		server := l.freeAddr()
		l.start(server, l.penstock, append([]string{"serve", "--resp", server, "--http", l.freeAddr(), "--config", l.file(floodConfig)}, store...)...)
		proxy := l.startProxyWith(floodConfig, l.startService(shopService, "").addr, "--server", server)
		target := proxy.addr
		if f.overRESP {
			target = server
		}
		client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1000}, Timeout: 30 * time.Second}
		lead := f.lead
		return func() (sample, error) {
			if flooded {
				flooder := l.startSelf(floodCommand, f.name, target+" "+strconv.Itoa(lead))
				if l.err != nil {
					return sample{}, nil
				}
				defer l.settle(proxy)
				defer flooder.stop()
				lead = f.clients // the store stays full
			}
			return paySteadily(client, "http://"+proxy.addr+cmp.Or(f.quietPath, "/pay"), time.Duration(l.seconds)*time.Second)
		}
	}
}

// paySteadily sends 200 keyed requests a second, whether or not the last was
// answered, and returns their p99. Any error fails the run.
func paySteadily(client *http.Client, url string, d time.Duration) (sample, error) {
	const gap = 5 * time.Millisecond
	var wg sync.WaitGroup
	times, errs := make([]time.Duration, d/gap), make([]error, d/gap)
	ticks := time.Tick(gap)
	for i := range times {
		<-ticks
		wg.Go(func() {
			start := time.Now()
			errs[i] = call(client, http.MethodPost, url, "X-Api-Key", customer+"quiet", "Idempotency-Key", rand.Text())
			times[i] = time.Since(start)
		})
	}
	wg.Wait()
	slices.Sort(times)
	return sample{value: times[len(times)*99/100].Seconds() * 1000}, cmp.Or(errs...)
}
