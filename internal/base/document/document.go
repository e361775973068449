// Package document has the form in which policies and tenants are stored and sent
// over RESP, which docs/reference/storage-format.md describes. Its types are apart
// from those of package core so that renaming a Go field cannot change it.
package document

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/timing"
)

const format = 1

// ErrNewer is the error for a document that this version cannot read.
var ErrNewer = errors.New("stored by a newer version of Penstock")

// A Header is part of every document.
type Header struct {
	Format int    `json:"format"`
	Name   string `json:"name,omitempty"`
}

// NewHeader returns a header of the current format.
func NewHeader(name string) Header { return Header{format, name} }

func (h Header) format() int { return h.Format }

type policyDoc struct {
	Header
	Limits []limitDoc                     `json:"limits"`
	Plans  map[string]map[string]patchDoc `json:"plans,omitempty"`
	DryRun bool                           `json:"dry_run,omitempty"`
	Meter  bool                           `json:"meter,omitempty"`
}

type limitDoc struct {
	Name      string         `json:"name"`
	Algorithm core.Algorithm `json:"algorithm,omitempty"`
	patchDoc
	Calendar core.Calendar `json:"calendar,omitempty"`
	TimeZone string        `json:"time_zone,omitempty"`
	Per      core.Per      `json:"per,omitempty"`
	Unit     string        `json:"unit,omitempty"`
	Penalty  int64         `json:"penalty_ms,omitempty"`
	NotifyAt string        `json:"notify_at,omitempty"`
	Durable  bool          `json:"durable,omitempty"`
	DryRun   bool          `json:"dry_run,omitempty"`
}

type patchDoc struct {
	Limit  int64 `json:"limit,omitempty"`
	Burst  int64 `json:"burst,omitempty"`
	Period int64 `json:"period_ms,omitempty"`

	Unlimited   bool `json:"unlimited,omitempty"`
	NoAllowance bool `json:"not_in_plan,omitempty"`
}

type tenantDoc struct {
	Header
	Plan       string        `json:"plan,omitempty"`
	Overrides  []overrideDoc `json:"overrides,omitempty"`
	Blocked    bool          `json:"blocked,omitempty"`
	Exempt     bool          `json:"exempt,omitempty"`
	BillingDay int           `json:"billing_day,omitempty"`
}

type overrideDoc struct {
	Policy string `json:"policy"`
	Name   string `json:"name"`
	patchDoc
	Expires int64 `json:"expires_ms,omitempty"`
}

// Encode returns a document as text.
func Encode(doc any) string {
	text, _ := json.Marshal(doc) // strings, integers and booleans cannot fail
	return string(text)
}

// Decode reads a document, unless it has a later format.
func Decode[D interface{ format() int }](text string) (doc D, err error) {
	err = json.Unmarshal([]byte(text), &doc)
	if doc.format() > format {
		err = ErrNewer
	}
	return doc, err
}

func toPatchDoc(p core.Patch) patchDoc {
	d := patchDoc{Burst: p.Burst, Period: timing.Millis(p.Period), Unlimited: p.Limit == core.Unlimited, NoAllowance: p.Limit == core.NoAllowance}
	if !d.Unlimited && !d.NoAllowance {
		d.Limit = p.Limit
	}
	return d
}

func (d patchDoc) patch() core.Patch {
	p := core.Patch{Limit: d.Limit, Burst: d.Burst, Period: time.Duration(d.Period) * time.Millisecond}
	if d.Unlimited {
		p.Limit = core.Unlimited
	} else if d.NoAllowance {
		p.Limit = core.NoAllowance
	}
	return p
}

// mapValues returns nil for an empty map.
func mapValues[A, B any](from map[string]A, convert func(A) B) map[string]B {
	if len(from) == 0 {
		return nil
	}
	to := make(map[string]B, len(from))
	for name, value := range from {
		to[name] = convert(value)
	}
	return to
}

func encodePolicy(p core.Policy) string {
	doc := policyDoc{Header: NewHeader(p.Name), DryRun: p.DryRun, Meter: p.Meter}
	doc.Plans = mapValues(p.Plans, func(plan core.Plan) map[string]patchDoc { return mapValues(plan, toPatchDoc) })
	for _, l := range p.Limits {
		doc.Limits = append(doc.Limits, limitDoc{
			Name: l.Name, Algorithm: l.Algorithm,
			patchDoc: toPatchDoc(core.Patch{Limit: l.Limit, Burst: l.Burst, Period: l.Period}),
			Calendar: l.Calendar, TimeZone: l.TimeZone, Per: l.Per, Unit: l.Unit, Durable: l.Durable, DryRun: l.DryRun,
			Penalty: timing.Millis(l.Penalty), NotifyAt: l.NotifyAt,
		})
	}
	return Encode(doc)
}

func decodePolicy(text string) (core.Policy, error) {
	doc, err := Decode[policyDoc](text)
	if err != nil {
		return core.Policy{}, err
	}
	p := core.Policy{Name: doc.Name, DryRun: doc.DryRun, Meter: doc.Meter}
	p.Plans = mapValues(doc.Plans, func(plan map[string]patchDoc) core.Plan { return mapValues(plan, patchDoc.patch) })
	for _, l := range doc.Limits {
		p.Limits = append(p.Limits, core.Limit{
			Name: l.Name, Algorithm: l.Algorithm, Limit: l.Limit, Burst: l.Burst, Period: l.patch().Period,
			Calendar: l.Calendar, TimeZone: l.TimeZone, Per: l.Per, Unit: l.Unit, Durable: l.Durable, DryRun: l.DryRun,
			Penalty: time.Duration(l.Penalty) * time.Millisecond, NotifyAt: l.NotifyAt,
		})
	}
	return p, p.Validate()
}

func encodeTenant(t core.Tenant) string {
	doc := tenantDoc{Header: NewHeader(t.Name), Plan: t.Plan, Blocked: t.Blocked, Exempt: t.Exempt, BillingDay: t.BillingDay}
	for _, o := range t.Overrides {
		override := overrideDoc{Policy: o.Policy, Name: o.Name, patchDoc: toPatchDoc(o.Patch)}
		if !o.Expires.IsZero() {
			override.Expires = o.Expires.UnixMilli()
		}
		doc.Overrides = append(doc.Overrides, override)
	}
	return Encode(doc)
}

func decodeTenant(text string) (core.Tenant, error) {
	doc, err := Decode[tenantDoc](text)
	if err != nil {
		return core.Tenant{}, err
	}
	t := core.Tenant{Name: doc.Name, Plan: doc.Plan, Blocked: doc.Blocked, Exempt: doc.Exempt, BillingDay: doc.BillingDay}
	for _, o := range doc.Overrides {
		override := core.Override{Policy: o.Policy, Name: o.Name, Patch: o.patch()}
		if o.Expires != 0 {
			override.Expires = time.UnixMilli(o.Expires).UTC()
		}
		t.Overrides = append(t.Overrides, override)
	}
	return t, t.Validate()
}
