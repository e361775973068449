package scenario

import (
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestThreeShops(t *testing.T) {
	server := testkit.Serve(t)
	shops := []*Instance{StartShop(t, server.RESP), StartShop(t, server.RESP), StartShop(t, server.RESP)}
	Shop(t, shops[0].URL, shops[1].URL, shops[2].URL)
	shops[0].Stop()
}

func TestThreeProbes(t *testing.T) {
	c := newCluster(t, StartProbe)
	Probe(t, c.origin, c.all.urls...)
}

func TestFaults(t *testing.T) { Faults(t, StartProbe) }
