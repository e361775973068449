package admin

import (
	"context"
	"fmt"
	"net/http"

	"github.com/penstock-gateway/penstock/engine/core"
)

// Credit adds to a tenant's balance, and prints what that is now.
func (s *Session) Credit(ctx context.Context, c core.Credit) error {
	body := object{"policy": c.Policy, "name": c.Name, "amount": c.Amount, "id": c.ID}
	target := with(path("/v1/admin/tenants/%s/credits", c.Tenant), "namespace", s.Namespace)
	reply, err := s.call(ctx, http.MethodPost, target, body)
	if err != nil {
		return err
	}
	done := "Added."
	if reply["duplicate"] == true {
		done = "That ID was added before."
	}
	return s.printLine(reply, fmt.Sprintf("%s The balance is %v.", done, reply["balance"]))
}
