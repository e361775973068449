// Package clientaddr finds the address that a request is counted under.
//
// Ports and zones are dropped and IPv4-mapped addresses unmapped. An IPv6
// address becomes its /64, since one subscriber has all of that to pick from.
package clientaddr

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// A Resolver lists the proxies whose X-Forwarded-For is believed. The nil
// Resolver believes none.
type Resolver []netip.Prefix

// Client returns the address of the nearest hop that is no trusted proxy. A
// peer without an IP address, as on a Unix socket, is returned as named.
func (res Resolver) Client(r *http.Request) string {
	// The usual peer, an IPv4 address and a port, needs no parsing.
	if host, port, ok := strings.Cut(r.RemoteAddr, ":"); ok && len(res) == 0 && !strings.Contains(port, ":") {
		return host
	}
	peer, ok := parse(r.RemoteAddr)
	switch {
	case !ok:
		return r.RemoteAddr
	case res.trusts(peer):
		return group(res.walk(peer, r.Header))
	}
	return group(peer)
}

// Forwarded is Client for a request whose peer is trusted whatever its
// address: a gateway, which has appended its own client to X-Forwarded-For.
func (res Resolver) Forwarded(r *http.Request) string {
	peer, _ := parse(r.RemoteAddr)
	if client := res.walk(peer, r.Header); client.IsValid() {
		return group(client)
	}
	return r.RemoteAddr
}

// Peer returns the address in a request's RemoteAddr, and whether it is that of a
// trusted proxy. The address is invalid if the peer has none.
func (res Resolver) Peer(remoteAddr string) (addr netip.Addr, trusted bool) {
	peer, err := netip.ParseAddrPort(remoteAddr)
	addr = peer.Addr().Unmap().WithZone("")
	return addr, err == nil && res.trusts(addr)
}

// Of returns what a client is counted under whose address a gateway has already
// found. Text that is no IP address is returned as it is.
func Of(address string) string {
	// What is already in that form is the usual case, and a failed parse allocates.
	if !strings.Contains(address, ":") || strings.HasSuffix(address, "/64") {
		return address
	}
	if addr, ok := parse(address); ok {
		return group(addr)
	}
	return address
}

// walk reads X-Forwarded-For from the right, because a client can write
// anything on the left. An entry that is no address ends the walk at the proxy
// that wrote it.
func (res Resolver) walk(hop netip.Addr, h http.Header) netip.Addr {
	for _, line := range slices.Backward(h["X-Forwarded-For"]) {
		for line != "" {
			comma := strings.LastIndexByte(line, ',')
			entry := strings.TrimSpace(line[comma+1:])
			line = line[:max(comma, 0)]
			if entry == "" {
				continue
			}
			next, ok := parse(entry)
			if !ok {
				return hop
			}
			if hop = next; !res.trusts(hop) {
				return hop
			}
		}
	}
	return hop
}

func (res Resolver) trusts(addr netip.Addr) bool {
	for _, prefix := range res {
		if prefix.Contains(addr) || prefix.Addr().Is4In6() && prefix.Contains(netip.AddrFrom16(addr.As16())) {
			return true
		}
	}
	return false
}

// parse reads an address with or without a port and brackets.
func parse(s string) (netip.Addr, bool) {
	if rest, ok := strings.CutPrefix(s, "["); ok {
		s, _, _ = strings.Cut(rest, "]")
	} else if host, port, ok := strings.Cut(s, ":"); ok && !strings.Contains(port, ":") {
		s = host
	}
	addr, err := netip.ParseAddr(s)
	return addr.Unmap().WithZone(""), err == nil
}

func group(addr netip.Addr) string {
	if addr.Is4() {
		return addr.String()
	}
	return netip.PrefixFrom(addr, 64).Masked().String()
}
