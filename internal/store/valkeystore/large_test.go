package valkeystore_test

import (
	"io"
	"net"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// A narrowPath is a relay that holds up a connection in the middle of a large transfer.
type narrowPath struct {
	held, goOn chan struct{}
}

const narrowBytes = 200_000

func (p *narrowPath) serve(l net.Listener, target string) {
	for {
		near, err := l.Accept()
		if err != nil {
			return
		}
		if far, err := net.Dial("tcp", target); err == nil {
			go p.pipe(far, near)
			go p.pipe(near, far)
		}
	}
}

func (p *narrowPath) pipe(to, from net.Conn) {
	defer to.Close()
	for {
		if _, err := io.CopyN(to, from, narrowBytes); err != nil {
			return
		}
		p.held <- struct{}{}
		<-p.goOn
	}
}

func TestChecksPassLargeValues(t *testing.T) {
	t.Parallel()
	address := must(url.Parse(private(testkit.StartValkey(t))))(t)
	l := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer l.Close()
	path := &narrowPath{held: make(chan struct{}), goOn: make(chan struct{})}
	go path.serve(l, address.Host)
	address.Host = l.Addr().String()
	m, ctx := join(t, address.String()), t.Context()

	for _, transfer := range []func() error{
		func() error {
			return m.Put(ctx, "page", core.Item{Value: make([]byte, narrowBytes*5/4), TTL: time.Hour})
		},
		func() error { _, err := m.Get(ctx, "page", core.Lookup{Peek: true}); return err },
	} {
		var large sync.WaitGroup
		large.Go(func() {
			if err := transfer(); err != nil {
				t.Error(err)
			}
		})
		<-path.held
		if _, err := m.CheckKey(ctx, "logins", core.Limit{Limit: 9, Period: time.Hour}, 1); err != nil {
			t.Error(err)
		}
		path.goOn <- struct{}{}
		large.Wait()
	}
}
