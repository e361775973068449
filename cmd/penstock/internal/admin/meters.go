package admin

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/penstock-gateway/penstock/cmd/penstock/internal/remote"
)

// A MeterQuery says which rows to print, and how. Empty fields select any.
type MeterQuery struct {
	From, To, Tenant, Policy string
	CSV                      bool
}

// Meters prints all the rows that q selects. CSV is passed on as it comes, however long that takes.
func (s *Session) Meters(ctx context.Context, q MeterQuery) error {
	target := with("/v1/admin/meters", "from", q.From, "to", q.To, "tenant", q.Tenant, "policy", q.Policy, "namespace", s.Namespace)
	if !q.CSV {
		return s.list(ctx, target, table{"meters", "day tenant policy unit amount", "No meter has recorded anything that matches."})
	}
	answer, err := s.Server.Open(ctx, remote.Request{Path: target, Header: http.Header{"Accept": {"text/csv"}}})
	if err != nil {
		return err
	}
	defer answer.Close()
	if _, err := io.Copy(s.Out, answer); err != nil {
		return fmt.Errorf("the export is incomplete: %w", err)
	}
	return nil
}
