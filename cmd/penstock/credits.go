package main

import (
	"context"
	"errors"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/penstock-gateway/penstock/cmd/penstock/internal/admin"
	"github.com/penstock-gateway/penstock/engine/core"
)

func newCreditsCommand() *cobra.Command {
	var c core.Credit
	return group("credits", "Add to prepaid balances",
		operation{
			use: "add POLICY TENANT NAME AMOUNT", short: "Add to a tenant's balance, once for each ID", namespaced: true,
			example: "penstock credits add models acme credit 100000 --id invoice-17",
			args:    cobra.ExactArgs(4), complete: []admin.Kind{admin.Policies(), admin.Tenants()},
			flags: func(cmd *cobra.Command) {
				cmd.Flags().StringVar(&c.ID, "id", "", "names this `payment`, so that a repeat adds nothing; required")
			},
			check: func(args []string) (err error) {
				c.Policy, c.Tenant, c.Name = args[0], args[1], args[2]
				if c.Amount, err = strconv.ParseInt(args[3], 10, 64); err != nil || c.Amount < 1 {
					return errors.New("the amount must be a whole number above zero")
				}
				if c.ID == "" {
					return errors.New("give an --id, such as that of the payment")
				}
				return nil
			},
			run: func(ctx context.Context, s *admin.Session, _ []string) error { return s.Credit(ctx, c) },
		},
	)
}
