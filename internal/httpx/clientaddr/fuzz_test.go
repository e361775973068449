package clientaddr

import (
	"net/http"
	"net/netip"
	"testing"
)

func FuzzForwarded(f *testing.F) {
	for _, line := range []string{"198.51.100.1, 10.0.0.2:80", "[2001:db8::1%eth0]:443,,", "::ffff:10.0.0.3", "unknown", "["} {
		f.Add(line)
	}
	proxies := Resolver{netip.MustParsePrefix("10.0.0.0/8")}
	f.Fuzz(func(t *testing.T, written string) {
		client := func(peer, line string) string {
			return proxies.Client(&http.Request{RemoteAddr: peer, Header: http.Header{"X-Forwarded-For": {line}}})
		}
		const actual = "203.0.113.7"
		if direct, proxied := client(actual+":1", written), client("10.0.0.1:1", written+", "+actual); direct != actual || proxied != actual {
			t.Errorf("by writing %q a client passes for %s or %s", written, direct, proxied)
		}
		got := client("10.0.0.1:1", written)
		addr, _ := netip.ParseAddr(got)
		prefix, _ := netip.ParsePrefix(got)
		if !addr.Is4() && (prefix.Bits() != 64 || prefix != prefix.Masked()) {
			t.Errorf("%q gives %q, which is neither an IPv4 address nor a /64", written, got)
		}
	})
}
