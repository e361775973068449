package gate

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-gateway/penstock/engine/core"
)

// This file keeps a name from standing twice in a RateLimit header.

var (
	listItem = regexp.MustCompile(`(?:"(?:[^"\\]|\\.)*"|[^",\s])(?:"(?:[^"\\]|\\.)*"|[^",])*`)
	itemLeft = regexp.MustCompile(`;\s*[ra]=(\d+)`)
)

func itemsOf(lines []string) (items []string) {
	for _, line := range lines {
		items = append(items, listItem.FindAllString(line, -1)...)
	}
	return items
}

func nameOf(item string) string {
	name, _, _ := strings.Cut(item, ";")
	return strings.Trim(name, `" `)
}

func indexOf(items []string, name string) int {
	return slices.IndexFunc(items, func(item string) bool { return nameOf(item) == name })
}

// addToEarlier adds limits to headers that already have items.
func addToEarlier(h http.Header, limits []core.Status) {
	states, policies := itemsOf(h[stateHeader]), itemsOf(h[policyHeader])
	for i := range limits {
		s := &limits[i]
		if at := indexOf(states, s.Name); at >= 0 && !s.Exceeded && hasLess(states[at], s.Remaining) {
			continue
		}
		states = putItem(states, string(appendState(nil, s)))
		policies = putItem(policies, string(appendPolicy(nil, s)))
	}
	h[stateHeader], h[policyHeader] = []string{strings.Join(states, separator)}, []string{strings.Join(policies, separator)}
}

func hasLess(item string, than int64) bool {
	match := itemLeft.FindStringSubmatch(item)
	if match == nil {
		return false
	}
	left, err := strconv.ParseInt(match[1], 10, 64)
	return err == nil && left < than
}

func putItem(items []string, item string) []string {
	if at := indexOf(items, nameOf(item)); at >= 0 {
		items[at] = item
		return items
	}
	return append(items, item)
}

// RenameAdded is [RenameRepeats] for the lines that a handler has added to those
// of [SetHeaders].
func RenameAdded(h http.Header) {
	for _, header := range []string{stateHeader, policyHeader} {
		if lines := h[header]; len(lines) > 1 {
			added := http.Header{header: lines[1:]}
			RenameRepeats(added, http.Header{header: lines[:1]})
			h[header] = append(lines[:1:1], added[header]...)
		}
	}
}

// RenameRepeats puts "upstream-" before the name of each RateLimit and
// RateLimit-Policy item in upstream that has a namesake in ours.
func RenameRepeats(upstream, ours http.Header) {
	for _, header := range []string{stateHeader, policyHeader} {
		if len(upstream[header]) == 0 || len(ours[header]) == 0 {
			continue
		}
		items, taken := itemsOf(upstream[header]), itemsOf(ours[header])
		for i, item := range items {
			for name := nameOf(item); name != "" && indexOf(taken, name) >= 0; name = nameOf(items[i]) {
				items[i] = strings.Replace(items[i], name, "upstream-"+name, 1)
			}
			taken = append(taken, items[i])
		}
		upstream[header] = []string{strings.Join(items, separator)}
	}
}
