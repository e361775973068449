package httpcache

import (
	"net/http"
	"slices"
	"strings"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
)

// The response headers of RFC 9875.
const (
	GroupsHeader       = "Cache-Groups"
	InvalidationHeader = "Cache-Group-Invalidation"
)

// PageTags returns [format.Page.Tags] for each name that a request gives the page.
func PageTags(page format.Page, request http.Header, owner string, narrowed bool) []string {
	var tags []string
	for _, alias := range page.Aliases(request) {
		tags = append(tags, alias.Tags(owner, narrowed)...)
	}
	return distinct(tags)
}

// GroupTags returns the tags of groups, for each host that a request gives the page.
func GroupTags(page format.Page, request http.Header, groups []string) []string {
	if len(groups) == 0 {
		return nil
	}
	var tags []string
	for _, alias := range page.Aliases(request) {
		for _, group := range groups {
			tags = append(tags, alias.GroupTag(group))
		}
	}
	return distinct(tags)
}

// Invalidated returns the tags of the pages that the answer to an unsafe request
// makes outdated by their URL (RFC 9111, section 4.4). If the writer is a tenant,
// they leave out the pages that other tenants own. A write that broke off may have
// taken effect, so it counts for its own URL.
func Invalidated(page format.Page, request http.Header, writer string, status int, h http.Header) []string {
	switch {
	case status == http.StatusInternalServerError, status == http.StatusBadGateway, status == http.StatusGatewayTimeout:
		h = nil
	case status < 200, status >= 400:
		return nil
	}
	var tags []string
	add := func(p format.Page) {
		if writer == "" {
			tags = append(tags, p.Tag())
		} else {
			tags = append(tags, p.WriteTag(""), p.WriteTag(writer))
		}
	}
	for _, alias := range page.Aliases(request) {
		add(alias)
		for _, name := range []string{"Location", "Content-Location"} {
			if other, ok := resolve(alias, first(h, name)); ok && other.Host == alias.Host && other.Fits() {
				add(other)
			}
		}
	}
	return distinct(tags)
}

// Storable drops the tags that are too long for any entry to have, which would
// make the store refuse an invalidation whole.
func Storable(tags []string) []string {
	return slices.DeleteFunc(tags, func(tag string) bool { return len(tag) > core.MaxKeySize })
}

func distinct(tags []string) []string {
	slices.Sort(tags)
	return slices.Compact(tags)
}

// Groups reads a list of strings (RFC 9651), without their parameters. It takes a
// name that lacks its quotes too, since ignoring the header would leave pages stale.
func Groups(lines []string) []string {
	var groups []string
	for _, line := range lines {
		var name []byte
		var quoted, parameters bool
		for i := 0; i <= len(line); i++ {
			switch {
			case i == len(line), line[i] == ',' && !quoted:
				if len(name) > 0 {
					groups = append(groups, string(name))
				}
				name, parameters = name[:0], false
			case line[i] == '"':
				quoted = !quoted
			case !quoted && strings.IndexByte("; \t", line[i]) >= 0:
				parameters = parameters || line[i] == ';'
			default:
				if quoted && line[i] == '\\' && i+1 < len(line) {
					i++
				}
				if !parameters {
					name = append(name, line[i])
				}
			}
		}
	}
	return distinct(groups)
}
