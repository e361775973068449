package rest

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/clientaddr"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/gate"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/rest/oapi"
)

// answerCheck adds to shown what the limit middleware would tell the client. The record
// of a refused request is made to outlive the refusal, or its retry would run again.
func (s *session) answerCheck(ctx context.Context, c *clientRequest, subject core.Subject, charge core.Charge, d core.Decision, shown *oapi.PolicyDecision) {
	header := make(http.Header)
	for _, name := range []string{"Ratelimit", "Ratelimit-Policy"} {
		if lines := c.preset[name]; lines != nil {
			header[name] = lines
		}
	}
	gate.SetHeaders(header, d, false)
	shown.Headers = c.show(header)
	if d.Allowed() {
		if len(d.Parts) == 0 {
			shown.Corrections = s.corrections(subject, charge, d)
		}
		checks := append([]core.Check{{Subject: subject, Charge: charge}}, charge.Also...)
		for i, part := range d.Parts {
			subject.Policy = checks[i].Subject.Policy
			each := shown.Policies[subject.Policy]
			each.Corrections = s.corrections(subject, checks[i].Charge, part)
			shown.Policies[subject.Policy] = each
		}
		return
	}
	p := gate.Refusal(d)
	key, err := format.ParseKey(c.Header["Idempotency-Key"])
	if err == nil && (p.Type == problem.LimitExceeded || p.Type == problem.OutOfCredit) {
		shown.Recorded, err = gate.KeepRecord(ctx, s.store, format.IdempotencyKey(subject.Tenant, subject.Caller, key), p.RetryAfter)
		if err != nil {
			p.RetryAfter = min(p.RetryAfter, gate.UnsureWait)
		}
	}
	shown.Response = c.refuse(p)
}

func (s *session) corrections(subject core.Subject, charge core.Charge, d core.Decision) *oapi.Corrections {
	c := gate.CorrectionsOf(s.store, subject, charge, d)
	if c.Unauthorized == nil && c.Failed == nil && c.NotRun == nil {
		return nil
	}
	show := func(delta core.Charge) oapi.PolicyAdjustment {
		var id string
		if delta.ID == "" && !delta.Doubted { // a doubt must leave nothing, not even its ID
			id = rand.Text()
		}
		return oapi.PolicyAdjustment{
			Tenant: subject.Tenant, Caller: subject.Caller, Address: subject.Address,
			Cost: delta.Cost, Units: delta.Units, ChargeID: delta.ID, CorrectionID: id,
			Undo: unlessZero(delta.Undo), At: unlessZero(delta.At), Admitted: unlessZero(delta.Admitted),
			Unverified: delta.Unverified, Doubted: delta.Doubted, MeterOnly: delta.MeterOnly,
		}
	}
	return &oapi.Corrections{Unauthorized: mapped(c.Unauthorized, show), Failed: mapped(c.Failed, show), NotRun: mapped(c.NotRun, show)}
}

// isPreflight reports whether c is a browser's preflight, which spends no quota.
func (c *clientRequest) isPreflight(b *oapi.PolicyCheck) bool {
	hasBody := cmp.Or(c.Header.Get("Content-Length"), "0") != "0" || c.Header["Transfer-Encoding"] != nil
	return gate.IsPreflight(c.Method, c.RequestURI, c.Header, hasBody, b.Request.CredentialHeaders) &&
		!gate.SignedIn(c.Header, func() bool { return b.Tenant != "" || b.Caller != "" })
}

// answerPreflight counts a CORS preflight apart from every limit, as a gateway check does.
func (s *session) answerPreflight(c *clientRequest, subject core.Subject) oapi.PolicyDecision {
	if !s.preflights.Admit(s.grant.Namespace + " " + cmp.Or(clientaddr.Of(subject.Address), subject.Tenant)) {
		shown := showDecision(core.Decision{Outcome: core.Refused})
		shown.Response = &oapi.Response{Status: http.StatusNoContent}
		return shown
	}
	shown := showDecision(core.Decision{Outcome: core.Exempt})
	gate.StripPreflight(c.Header)
	shown.Preflight = c.show(c.Header)
	return shown
}
