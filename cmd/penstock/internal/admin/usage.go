package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"
)

// A Subject is whose usage is meant. Empty fields are left out.
type Subject struct{ Policy, Tenant, Caller, Address string }

func (u Subject) pairs() []string {
	return []string{"tenant", u.Tenant, "caller", u.Caller, "address", u.Address}
}

// pageSize is for a list that has only one page.
func (s *Session) pageSize() string {
	return strconv.Itoa(min(cmp.Or(max(s.Max, 0), maxPage), maxPage))
}

func (s *Session) remarkIfPartial(reply object) {
	if reply["partial"] == true {
		fmt.Fprintln(s.Err, "This is not exact: some history was lost in a crash, was evicted or found no room.")
	}
}

// Top prints the tenants that are nearest their limits.
func (s *Session) Top(ctx context.Context, policy string) error {
	reply, err := s.get(ctx, with("/v1/usage", "policy", policy, "page_size", s.pageSize()))
	if err != nil {
		return err
	}
	s.remarkIfPartial(reply)
	return s.printTable(reply, table{"tenants", "tenant policy plan name=limit.name used=limit.used capacity=limit.capacity share blocked",
		"No tenant has been checked against a policy in this hour or the one before."})
}

// Usage prints what a subject has spent of each limit, in one policy or in all.
func (s *Session) Usage(ctx context.Context, u Subject) (err error) {
	policies := []string{u.Policy}
	if u.Policy == "" {
		if policies, err = s.Names(ctx, Policies()); err != nil {
			return err
		}
	}
	rows := []object{}
	for _, policy := range policies {
		usage, err := s.get(ctx, with(path("/v1/policies/%s/usage", policy), u.pairs()...))
		if err != nil {
			return err
		}
		limits, err := s.withCallers(ctx, policy, u, objects(usage["limits"]))
		if err != nil {
			return err
		}
		for _, row := range limits {
			maps.Copy(row, usage)
			delete(row, "limits")
			row["policy"], row["state"] = policy, stateOf(row)
			rows = append(rows, row)
		}
	}
	if dryRun, _ := s.get(ctx, "/v1/admin/dry-run"); dryRun["active"] == true {
		fmt.Fprintln(s.Err, "A dry run lets every check pass until "+cell("until", dryRun["until"])+".")
	}
	return s.printTable(object{"limits": rows},
		table{"limits", "policy plan name per limit period_ms capacity used remaining state retry_after_ms set_by caller", Policies().empty})
}

// withCallers adds the callers nearest their limits, for a subject that names none.
func (s *Session) withCallers(ctx context.Context, policy string, u Subject, limits []object) ([]object, error) {
	if u.Caller != "" || u.Address != "" || !slices.ContainsFunc(limits, func(l object) bool { return l["per"] == "caller" }) {
		return limits, nil
	}
	reply, err := s.get(ctx, with(path("/v1/policies/%s/callers", policy), "tenant", u.Tenant, "page_size", "5"))
	for _, caller := range objects(reply["callers"]) {
		row := child(caller, "limit")
		row["caller"] = cmp.Or(text(caller["caller"]), text(caller["address"]))
		limits = append(limits, row)
	}
	return limits, err
}

func stateOf(limit object) string {
	switch {
	case limit["blocked"] == true:
		return "blocked"
	case limit["exempt"] == true:
		return "exempt"
	case limit["algorithm"] == "balance" && limit["exceeded"] == true:
		return "out_of_credit"
	case limit["limit"] == json.Number("0"):
		return "not_in_plan"
	case limit["penalty_left_ms"] != nil:
		return "penalty"
	case limit["exceeded"] == true:
		return "exceeded"
	}
	return "ok"
}

// History prints a policy's decisions by minute, for one tenant or for all.
func (s *Session) History(ctx context.Context, u Subject, from time.Time) error {
	reply, err := s.get(ctx, with(path("/v1/policies/%s/history", u.Policy),
		"tenant", u.Tenant, "from", from.UTC().Truncate(time.Minute).Format(time.RFC3339)))
	if err != nil {
		return err
	}
	s.remarkIfPartial(reply)
	return s.printTable(reply, table{"minutes", "minute=start allowed refused would_refuse", "No decisions in that time."})
}

// Reset gives a subject its allowance back, in these limits or else in all.
func (s *Session) Reset(ctx context.Context, u Subject, limits []string) error {
	body := given(u.pairs()...)
	if len(limits) > 0 {
		body["limits"] = limits
	}
	return s.change(ctx, http.MethodPost, path("/v1/policies/%s/reset", u.Policy), body, "The usage is reset.")
}

// Refusals prints the latest refusals that match a subject.
func (s *Session) Refusals(ctx context.Context, u Subject) error {
	reply, err := s.get(ctx, with("/v1/refusals", append(u.pairs(), "policy", u.Policy, "page_size", s.pageSize())...))
	if err != nil {
		return err
	}
	return s.printTable(reply, table{"refusals", "time tenant caller address policy limit outcome cost times", "No recent refusals."})
}
