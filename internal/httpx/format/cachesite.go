package format

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
)

// Site returns a digest of what a request tells its handler, beyond the URL,
// about the site that it is for or comes from. It is empty for plain HTTP with
// no such header.
func Site(scheme, host string, request http.Header) string {
	var lines []string
	if scheme != "http" {
		lines = append(lines, ":scheme:"+scheme+"\n")
	}
	for name, values := range request {
		if !namesSite(name) {
			continue
		}
		value, forwarded := strings.Join(values, ", "), strings.EqualFold(name, "Forwarded")
		if forwarded {
			value = withoutAddresses(value)
		}
		redundant := forwarded && value == "" ||
			value == host && strings.EqualFold(name, "X-Forwarded-Host") || value == scheme && strings.EqualFold(name, "X-Forwarded-Proto")
		if !redundant {
			lines = append(lines, strings.ToLower(name)+":"+value+"\n")
		}
	}
	if lines == nil {
		return ""
	}
	slices.Sort(lines)
	return shortDigest([]byte(strings.Join(lines, "")))
}

var siteHeaders = []string{
	"Forwarded", "Origin", "X-Host", "X-Original-Url", "X-Rewrite-Url", "X-Script-Name", "X-Http-Method-Override",
}

func namesSite(name string) bool {
	const family = "X-Forwarded-"
	if len(name) > len(family) && SameHeader(name[:len(family)], family) {
		return !SameHeader(name[len(family):], "For")
	}
	return slices.ContainsFunc(siteHeaders, func(known string) bool { return SameHeader(known, name) })
}

// withoutAddresses takes out of a Forwarded header what differs for each client.
// A pair with an open quote stays, since it changes how the rest is read.
func withoutAddresses(forwarded string) string {
	elements := strings.Split(forwarded, ",")
	for i, element := range elements {
		var kept []string
		for pair := range strings.SplitSeq(element, ";") {
			pair = strings.Trim(pair, " \t")
			lower := strings.ToLower(pair)
			address := strings.HasPrefix(lower, "for=") || strings.HasPrefix(lower, "by=")
			if !address || strings.Count(pair, `"`)%2 != 0 {
				kept = append(kept, pair)
			}
		}
		elements[i] = strings.Join(kept, ";")
	}
	return strings.TrimRight(strings.Join(elements, ","), ",")
}

// Aliases returns p, and p as the public knows it through the proxies in front.
// The headers do not say whether the port and the prefix belong in the public
// URL, so it is given with and without each.
func (p Page) Aliases(request http.Header) []Page {
	public := cmp.Or(firstMember(request, "X-Forwarded-Host"), forwardedHost(request), p.Host)
	hosts := []string{p.Host, public}
	if port := firstMember(request, "X-Forwarded-Port"); port != "" && strings.LastIndexByte(public, ':') <= strings.LastIndexByte(public, ']') {
		hosts = append(hosts, public+":"+port)
	}
	targets := []string{p.Target}
	if prefix := strings.Trim(firstMember(request, "X-Forwarded-Prefix"), "/"); prefix != "" {
		targets = append(targets, "/"+prefix+p.Target)
	}
	pages := []Page{p}
	for _, host := range hosts {
		for _, target := range targets {
			if page := NewPage(host, target); page.Fits() && !slices.Contains(pages, page) {
				pages = append(pages, page)
			}
		}
	}
	return pages
}

func firstMember(h http.Header, name string) string {
	member, _, _ := strings.Cut(h.Get(name), ",")
	return strings.Trim(member, " \t")
}

func forwardedHost(h http.Header) string {
	for pair := range strings.FieldsFuncSeq(strings.Join(h["Forwarded"], ","), func(r rune) bool { return r == ',' || r == ';' }) {
		if name, host, _ := strings.Cut(strings.Trim(pair, " \t"), "="); strings.EqualFold(name, "host") {
			return strings.Trim(host, `"`)
		}
	}
	return ""
}
