package rest

import (
	"context"
	"fmt"
	"slices"

	"github.com/penstock-gateway/penstock/engine/core"
)

// resetInline resets limits that are in no policy of the catalog. Only their checks
// describe them, so it goes by the names that it is given, or else by those in the
// recent refusals, and resets each for every scope that the subject fits.
func (s *session) resetInline(ctx context.Context, subject core.Subject, names []string) error {
	scopes := []core.Per{core.PerTenant, core.PerCaller}
	if subject.Address != "" {
		scopes = append(scopes, core.PerAddress)
	}
	known := s.refusers(subject.Policy)
	if len(names) == 0 {
		names = known
	} else {
		scopes = append(scopes, core.PerAll)
	}
	found := len(known) > 0
	for _, name := range names {
		for _, per := range scopes {
			// A faster rate or a shorter penalty than the true one would hide what the counter holds.
			subject.Limits = []core.Limit{{Name: name, Per: per, Limit: 1, Period: core.MaxDuration, Penalty: core.MaxDuration}}
			usage, err := s.store.Usage(ctx, subject)
			if err == nil {
				err = s.store.Reset(ctx, subject, name)
			}
			if err != nil {
				return err
			}
			found = found || usage.Limits[0].Used > 0 || usage.Limits[0].PenaltyLeft > 0
		}
	}
	if !found {
		return fmt.Errorf("%w %q", core.ErrUnknownPolicy, subject.Policy)
	}
	return nil
}

// refusers returns the names of the limits behind a policy's recent refusals.
func (s *session) refusers(policy string) (names []string) {
	for _, r := range s.Node.Usage.Refusals(s.grant.Namespace) {
		if r.Policy == policy && r.Limit != "" && !slices.Contains(names, r.Limit) {
			names = append(names, r.Limit)
		}
	}
	return names
}
