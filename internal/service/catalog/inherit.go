package catalog

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/document"
)

// A link is stored with a tenant or policy of the API layer, and says what that goes on
// inheriting from the config file. An entry without one inherits nothing.
type link struct {
	Fields []string        `json:"fields,omitempty"`
	File   json.RawMessage `json:"file,omitempty"` // the file's tenant at the time, if it had overrides
}

func linkOf(doc string) (l link, ok bool) {
	var linked struct{ Inherits *link }
	if json.Unmarshal([]byte(doc), &linked) != nil || linked.Inherits == nil {
		return link{}, false // whoever decodes the entry reports a fault in it
	}
	return *linked.Inherits, true
}

func (l link) addTo(doc string) string {
	return strings.TrimSuffix(doc, "}") + `,"inherits":` + document.Encode(l) + "}"
}

// The fields that an entry inherits or sets, each as a whole.
var (
	tenantFields = []string{"plan", "billing_day", "blocked", "exempt"}
	policyFields = []string{"dry_run", "limits"}
)

func inheritTenant(t, file core.Tenant, fields ...string) core.Tenant {
	for _, field := range fields {
		switch field {
		case "plan":
			t.Plan = file.Plan
		case "billing_day":
			t.BillingDay = file.BillingDay
		case "blocked":
			t.Blocked = file.Blocked
		case "exempt":
			t.Exempt = file.Exempt
		}
	}
	t.Exempt = t.Exempt && !t.Blocked
	return t
}

func inheritPolicy(p, file core.Policy, fields ...string) core.Policy {
	for _, field := range fields {
		switch field {
		case "dry_run":
			p.DryRun = file.DryRun
		case "limits": // which are valid only together with these
			p.Limits, p.Plans, p.Meter = file.Limits, file.Plans, file.Meter
		}
	}
	return p
}

// inheritOverrides returns the file's overrides, less those that the API removed, and
// then those that it added. It stored its list when the file had the list was.
func inheritOverrides(stored, was, file []core.Override) []core.Override {
	in := func(list []core.Override, o core.Override) bool {
		return slices.ContainsFunc(list, func(other core.Override) bool { return sameOverride(o, other) })
	}
	kept := slices.DeleteFunc(slices.Clone(was), func(o core.Override) bool { return !in(stored, o) })
	if len(kept) > len(stored) || !slices.EqualFunc(kept, stored[:len(kept)], sameOverride) {
		kept = nil // the API has put them in an order of its own
	}
	inherited := slices.DeleteFunc(slices.Clone(file), func(o core.Override) bool { return in(was, o) && !in(kept, o) })
	return append(inherited, stored[len(kept):]...)
}

// effective returns the document in effect if the API layer has stored, which may be "".
func (l layers) effective(id, stored string) string {
	file := l.config[id]
	link, linked := linkOf(stored)
	if !linked {
		return cmp.Or(stored, file)
	}
	if strings.HasPrefix(id, policyNoun) {
		p, err := decodePolicy(stored)
		if err != nil {
			return stored
		}
		if inFile, err := decodePolicy(file); err == nil {
			p = inheritPolicy(p, inFile, link.Fields...)
		}
		return encodePolicy(p)
	}
	t, err := decodeTenant(stored)
	if err != nil {
		return stored
	}
	inFile := tenantOf(file)
	t = inheritTenant(t, inFile, link.Fields...)
	whole := t
	whole.Overrides = inheritOverrides(t.Overrides, tenantOf(string(link.File)).Overrides, inFile.Overrides)
	if whole.Validate() != nil { // together they are too many
		return encodeTenant(t)
	}
	return encodeTenant(whole)
}

// tenantOf decodes a document that is known to be valid. Of "" it makes a tenant with nothing set.
func tenantOf(doc string) core.Tenant {
	t, _ := decodeTenant(doc)
	return t
}

// toStore returns what the API layer must have for doc to be in effect, which is
// "" if the config file says it all.
func (l layers) toStore(id, doc string) string {
	old, source := l.get(id)
	file := l.config[id]
	var (
		next   link
		fields []string
		with   func(field, from string) string // doc with one field of another document
	)
	switch noun, _, _ := strings.Cut(id, ":"); {
	case noun == tenantNoun:
		if len(tenantOf(file).Overrides) > 0 {
			next.File = json.RawMessage(file)
		}
		fields, with = tenantFields, func(field, from string) string {
			return encodeTenant(inheritTenant(tenantOf(doc), tenantOf(from), field))
		}
	case noun == policyNoun && file != "":
		fields, with = policyFields, func(field, from string) string {
			p, _ := decodePolicy(doc)
			other, _ := decodePolicy(from)
			return encodePolicy(inheritPolicy(p, other, field))
		}
	case doc == old && source == FromConfig:
		return ""
	default:
		return doc
	}

	before := link{Fields: fields}
	if source == FromAPI {
		before, _ = linkOf(l.api[id])
	}
	for _, field := range fields {
		// One that the API has set stays set, even while the file agrees, until it is changed.
		if with(field, file) == doc && (slices.Contains(before.Fields, field) || with(field, old) != doc) {
			next.Fields = append(next.Fields, field)
		}
	}
	if doc == file && len(next.Fields) == len(fields) {
		return ""
	}
	return next.addTo(doc)
}

// unblocked returns t, with the exemption that it inherits if all it does is lift a block.
// While that lasted, the exemption was not shown to whoever now sends the tenant back.
func (l layers) unblocked(t core.Tenant) core.Tenant {
	id, blocked := id(tenantNoun, t.Name), t
	blocked.Blocked = true
	if old, _ := l.get(id); t.Blocked || old != encodeTenant(blocked) {
		return t
	}
	if link, _ := linkOf(l.api[id]); slices.Contains(link.Fields, "exempt") {
		t.Exempt = tenantOf(l.config[id]).Exempt
	}
	return t
}
