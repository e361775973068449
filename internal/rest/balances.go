package rest

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rest/oapi"
)

func (s *session) AddCredit(ctx context.Context, r oapi.AddCreditRequestObject) (oapi.AddCreditResponseObject, error) {
	b := r.Body
	credited, err := s.store.Credit(ctx, core.Credit{Policy: b.Policy, Name: b.Name, Tenant: r.Tenant, Amount: b.Amount, ID: b.ID})
	if wrong, ok := errors.AsType[*core.InvalidError](err); ok {
		return nil, invalidField(wrong.Field, wrong.Reason) // its id is no charge_id
	}
	if err != nil {
		return nil, err
	}
	if !credited.Duplicate {
		s.audit("add credit", r.Tenant, "namespace", s.grant.Namespace, "policy", b.Policy, "limit", b.Name, "amount", b.Amount, "id", b.ID)
	}
	return oapi.AddCredit200JSONResponse{Balance: credited.Balance, Duplicate: credited.Duplicate}, nil
}

// showBalance returns what is left of a balance, or nil for another limit.
func showBalance(u core.LimitUsage) *int64 {
	if u.Algorithm != core.Balance {
		return nil
	}
	return new(u.Limit - u.Used)
}

// readThresholds leaves it to the limit's validation to refuse what is neither a percentage nor an amount.
func readThresholds(list []json.RawMessage) string {
	return strings.Join(mapped(list, func(item json.RawMessage) string {
		var text string
		if json.Unmarshal(item, &text) != nil || text == "" {
			return string(item)
		}
		return text
	}), ",")
}

func showThresholds(l core.Limit) (list []json.RawMessage) {
	for n, text := range l.Thresholds {
		var item any = text
		if l.Algorithm == core.Balance {
			item = n
		}
		list = append(list, asJSON(item))
	}
	return list
}
