package config

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/config/domains"
)

// This file reads the config format of envoyproxy/ratelimit.

// isRatelimitFile tells that format from ours, which has neither field.
func isRatelimitFile(root place) bool {
	root.reading = new(reading) // faults are reported when the file is read
	return root.has("domain") || root.has("descriptors")
}

// readDomain adds the rules of a file. Several files may share a domain.
func (e *Envoy) readDomain(root place) {
	var name string
	ratelimitObject(
		field{name: "domain", shape: verbatim(&name)},
		field{name: "descriptors", shape: readLater()},
	).then(func(p place) {
		if name == "" || len(name) > domains.MaxName {
			p.at("domain").fail("is required, and holds at most %d bytes", domains.MaxName)
			return
		}
		if e.Domains[name] == nil {
			put((*map[string]*domains.Level)(&e.Domains), name, new(domains.Level))
		}
		readRules(p, e.Domains[name], nil)
	}).read(root)
}

// readRules adds the descriptors of parent, which keys lead to, to level.
func readRules(parent place, level *domains.Level, keys []string) {
	p, ok := parent.find("descriptors")
	if !ok {
		return
	}
	var rules []domains.Rule
	list(&rules, func(rule *domains.Rule) shape {
		return ruleShape(rule, keys).then(func(p place) {
			rule.Origin = fmt.Sprintf("%s:%d", p.file, p.line)
			if earlier := level.Add(rule); earlier != nil {
				p.fail("has the same key and value as the descriptor at %s", earlier.Origin)
			}
			readRules(p, &rule.Next, append(slices.Clip(keys), rule.Key))
		})
	}).read(p)
}

func ruleShape(rule *domains.Rule, keys []string) shape {
	var shadow, pooled bool
	const noMetrics = "Penstock keeps no statistics by descriptor, only by domain"
	return ratelimitObject(
		field{name: "key", shape: verbatim(&rule.Key)},
		field{name: "value", shape: verbatim(&rule.Value)},
		field{name: "rate_limit", shape: present(&rule.Limit, rateLimitShape)},
		field{name: "descriptors", shape: readLater()},
		field{name: "shadow_mode", shape: boolean(&shadow)},
		field{name: "quota_mode", shape: boolean(&pooled)},
		field{name: "share_threshold", shape: boolean(&rule.Shared)},
		field{name: "detailed_metric", shape: untranslatedSwitch(noMetrics)},
		field{name: "value_to_metric", shape: untranslatedSwitch(noMetrics)},
		field{name: "metadata", shape: shape{read: func(p place) { p.warn("is not translated: Penstock sends no dynamic metadata") }}},
	).then(func(p place) {
		switch {
		case rule.Key == "":
			p.at("key").fail("is required")
		case strings.Contains(rule.Key, "*"):
			p.at("key").fail("cannot be translated: only a value may hold a wildcard")
		case rule.Shared && !strings.Contains(rule.Value, "*"):
			p.at("share_threshold").fail("needs a value with a wildcard")
		case rule.Limit != nil:
			l := rule.Limit
			l.Counter.Name = limitName(cmp.Or(l.Name, strings.Join(append(slices.Clip(keys), rule.Key), ".")))
			l.Counter.DryRun, l.Pooled = shadow, pooled
		case shadow:
			p.at("shadow_mode").warn("does nothing without a rate_limit beside it; nested descriptors do not inherit it")
		}
	})
}

func rateLimitShape(l *domains.Limit) shape {
	var unit string
	var n int64
	return ratelimitObject(
		field{name: "unit", shape: choice(&unit, "second", "minute", "hour", "day", "week", "month", "year")},
		field{name: "requests_per_unit", shape: count(&n)},
		field{name: "unlimited", shape: boolean(&l.Unlimited)},
		field{name: "name", shape: verbatim(&l.Name)},
		field{name: "replaces", shape: list(&l.Replaces, func(name *string) shape {
			return ratelimitObject(field{name: "name", shape: verbatim(name)})
		})},
	).then(func(p place) {
		period := domains.Length(unit)
		l.Counter, l.Monthly = domains.Window("", n, period), unit == "month"
		switch {
		case l.Unlimited && period != 0:
			p.at("unit").fail("cannot stand beside unlimited; keep one")
		case !l.Unlimited && period == 0:
			p.at("unit").fail("is required, unless the limit is unlimited")
		case n > math.MaxUint32:
			p.at("requests_per_unit").fail("must be at most %d", uint32(math.MaxUint32))
		case slices.Contains(l.Replaces, "") || slices.Contains(l.Replaces, l.Name):
			p.at("replaces").fail("must give the names of other limits")
		case !l.Unlimited && !p.has("requests_per_unit"):
			p.warn("has no requests_per_unit, so it refuses every request")
		}
	})
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9._-]`)

// limitName makes text fit to name a limit. Names need not differ, since the
// descriptor is part of each counter's key.
func limitName(text string) string {
	name := notInName.ReplaceAllString(text, "_")
	return name[:min(len(name), core.MaxNameSize)]
}

// ratelimitObject is a mapping as lenient as ratelimit's own: a field may be
// empty, and one of its fields in the wrong place is ignored, here with a warning.
func ratelimitObject(fields ...field) shape {
	known := []string{
		"domain", "descriptors", "key", "value", "rate_limit", "shadow_mode", "quota_mode", "share_threshold",
		"detailed_metric", "value_to_metric", "metadata", "unit", "requests_per_unit", "unlimited", "name", "replaces",
	}
	return shape{read: func(p place) {
		members, _ := mapping(p)
		for _, m := range members {
			switch i := slices.IndexFunc(fields, func(f field) bool { return f.name == m.name }); {
			case i < 0 && slices.Contains(known, m.name):
				m.warn("is in the wrong place and does nothing, as in ratelimit")
			case i < 0:
				m.fail("unknown field%s", fieldHint(m.name, fields))
			case !isNull(m.node):
				fields[i].shape.read(m.place)
			}
		}
	}}
}

// verbatim is text that may be empty, and keeps the space around it.
func verbatim(into *string) shape {
	return shape{read: func(p place) {
		if p.node.Kind != yaml.ScalarNode {
			p.fail("expected text, found %s", p.describe())
		}
		*into = p.node.Value
	}}
}

// readLater is a field that is read once those beside it are known.
func readLater() shape { return shape{read: func(place) {}} }

func untranslatedSwitch(why string) shape {
	var on bool
	return boolean(&on).then(func(p place) {
		if on {
			p.warn("is not translated: %s", why)
		}
	})
}
