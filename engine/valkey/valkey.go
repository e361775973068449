// Package valkey opens an engine whose state is in Valkey or Redis, so that
// several instances of a Go service share limits, idempotency records, leases and
// a cache with no Penstock server between. They also share them with any
// "penstock serve --backend" on the same URL.
package valkey

import (
	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/store/valkeystore"
)

// Open connects to one primary, to Sentinel or to a cluster:
//
//	valkey://:password@host:6379
//	valkey://host:26379?master_set=main&addr=host2:26379
//	valkeys://user:password@host:6379?addr=host2:6379&tls_ca=ca.pem
//
// It refuses a store that may evict keys. With [engine.Relaxed] no write waits
// for a replica, and [engine.WithMaxMemory] has no effect.
func Open(url string, options ...engine.Option) (*engine.Engine, error) {
	connect := func(c *node.Config) { c.Connect = valkeystore.At(url) }
	return engine.Open("", append([]engine.Option{connect}, options...)...)
}
