package server

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/service/access"
	"github.com/penstock-gateway/penstock/internal/service/catalog"
	"github.com/penstock-gateway/penstock/internal/service/node"
)

// The addresses are only judged here, never listened on.
func TestOnlyLoopbackIsOpenWithoutKeys(t *testing.T) {
	for _, test := range []struct {
		addr           string
		keys, insecure bool
		permitted      bool
		openOnceBare   bool // to callers without a key, after every key is removed
	}{
		{addr: "127.0.0.1:1", permitted: true, openOnceBare: true},
		{addr: "[::1]:1", permitted: true, openOnceBare: true},
		{addr: ":1"},
		{addr: "0.0.0.0:1"},
		{addr: "[::]:1"},
		{addr: "192.0.2.1:1"},
		{addr: ":1", insecure: true, permitted: true, openOnceBare: true},
		{addr: ":1", keys: true, permitted: true},
	} {
		var static catalog.Static
		if test.keys {
			static.Keys = []catalog.Key{{Name: "root", Role: access.Admin, Secret: "secret"}}
		}
		n, err := node.Open(node.Config{Catalog: static})
		if err != nil {
			t.Fatal(err)
		}
		defer n.Close()
		s := &server{Config: Config{Insecure: test.insecure, Logger: slog.New(slog.DiscardHandler)}, node: n}

		_, err = s.permit(test.addr)
		if (err == nil) != test.permitted || err != nil && !strings.Contains(err.Error(), "--insecure") {
			t.Errorf("%+v: error %v", test, err)
		}
		if err := n.Catalog.SetStatic(catalog.Static{}); err != nil {
			t.Fatal(err)
		}
		if _, open := n.Catalog.Authenticate(""); test.permitted && open != test.openOnceBare {
			t.Errorf("%+v: open without keys = %t", test, open)
		}
	}
}
