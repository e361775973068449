package clientaddr

import (
	"net/http"
	"net/netip"
	"testing"
)

func TestAddresses(t *testing.T) {
	res := Resolver{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("::ffff:172.16.0.0/108")}
	for _, c := range []struct {
		name, peer        string
		header            []string
		client, forwarded string
	}{
		{"port dropped", "192.0.2.1:4711", nil, "192.0.2.1", "192.0.2.1"},
		{"no port", "192.0.2.1", nil, "192.0.2.1", "192.0.2.1"},
		{"mapped", "[::ffff:192.0.2.1]:80", nil, "192.0.2.1", "192.0.2.1"},
		{"IPv6 by /64", "[2001:DB8:0:1:a:b:c:d%eth0]:80", nil, "2001:db8:0:1::/64", "2001:db8:0:1::/64"},
		{"stranger's header", "192.0.2.1:1", []string{"198.51.100.7"}, "192.0.2.1", "198.51.100.7"},
		{"forged prefix", "10.0.0.1:1", []string{"203.0.113.9, 198.51.100.7"}, "198.51.100.7", "198.51.100.7"},
		{"chain over lines", "10.0.0.1:1", []string{"203.0.113.9", "198.51.100.7:99,, 10.0.0.3", "10.0.0.2"}, "198.51.100.7", "198.51.100.7"},
		{"bare IPv6 entry", "10.0.0.1:1", []string{"2001:db8::1"}, "2001:db8::/64", "2001:db8::/64"},
		{"mapped prefix", "172.16.0.1:1", []string{"198.51.100.7"}, "198.51.100.7", "198.51.100.7"},
		{"only proxies", "10.0.0.1:1", []string{"10.0.0.3, 10.0.0.2"}, "10.0.0.3", "10.0.0.3"},
		{"garbage", "10.0.0.1:1", []string{"203.0.113.9, unknown, 10.0.0.2"}, "10.0.0.2", "10.0.0.2"},
		{"socket", "@", []string{"198.51.100.7"}, "@", "198.51.100.7"},
		{"socket alone", "@", nil, "@", "@"},
	} {
		r := &http.Request{RemoteAddr: c.peer, Header: http.Header{"X-Forwarded-For": c.header}}
		if client, forwarded := res.Client(r), res.Forwarded(r); client != c.client || forwarded != c.forwarded {
			t.Errorf("%s: got %s and %s, want %s and %s", c.name, client, forwarded, c.client, c.forwarded)
		}
	}
}

func TestWithoutProxies(t *testing.T) {
	for peer, want := range map[string]string{
		"192.0.2.1:80": "192.0.2.1", "[::ffff:192.0.2.1]:80": "192.0.2.1", "2001:db8::1": "2001:db8::/64", "@": "@",
	} {
		r := &http.Request{RemoteAddr: peer, Header: http.Header{"X-Forwarded-For": {"198.51.100.7"}}}
		if got := Resolver(nil).Client(r); got != want {
			t.Errorf("%s: got %s, want %s", peer, got, want)
		}
	}
}
