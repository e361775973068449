package command

import (
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/policy"
)

func policyMeters(c *Call) error {
	var q core.MeterQuery
	p := c.Parse(1)
	for p.More() {
		switch {
		case p.Option("FROM"):
			q.From = time.UnixMilli(p.Between("FROM", 0, core.MaxCount))
		case p.Option("TO"):
			q.To = time.UnixMilli(p.Between("TO", 0, core.MaxCount))
		case p.Option("TENANT"):
			q.Tenant = policyText(&p, "")
		case p.Option("POLICY"):
			q.Policy = policyText(&p, "")
		case p.Option("AFTER"):
			q.After = string(p.Bytes())
		case p.Option("COUNT"):
			q.PageSize = int(p.Between("COUNT", 1, 1000))
		default:
			p.Fail(ErrSyntax)
		}
	}
	if err := p.End(); err != nil {
		return err
	}
	rows, next, err := policy.MeterPage(c.Context(), c.Space(), q)
	if err != nil {
		return err
	}
	c.Array(2)
	c.Text(next)
	writeMeterRows(c, rows)
	return nil
}

func writeMeterRows(c *Call, rows []core.MeterRow) {
	c.Array(len(rows))
	for _, row := range rows {
		c.Array(5)
		c.Int(row.Day.UnixMilli())
		c.Text(row.Tenant)
		c.Text(row.Policy)
		c.Text(row.Unit)
		c.Int(row.Amount)
	}
}

// oneIf counts an optional element of a reply.
func oneIf(given bool) int {
	if given {
		return 1
	}
	return 0
}
