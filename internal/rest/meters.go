package rest

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rest/oapi"
	"github.com/penstock-gateway/penstock/internal/service/policy"
)

func (s *session) ListMeters(ctx context.Context, r oapi.ListMetersRequestObject) (oapi.ListMetersResponseObject, error) {
	p := r.Params
	page, err := pageOf(p.After, p.PageSize)
	from, fromErr := readDay("from", p.From)
	to, toErr := readDay("to", p.To)
	if err := cmp.Or(err, fromErr, toErr); err != nil {
		return nil, err
	}
	q := core.MeterQuery{From: from, To: to, Tenant: p.Tenant, Policy: p.Policy, After: page.After, PageSize: page.Size}
	if prefersCSV(s.accept) {
		return csvResponse(func(w http.ResponseWriter) error { return s.sendMeters(ctx, w, q) }), nil
	}
	rows, next, err := s.store.Meters(ctx, q)
	return oapi.ListMeters200JSONResponse{Next: next, Meters: mapped(rows, func(row core.MeterRow) oapi.MeterRow {
		return oapi.MeterRow{Day: row.Day.Format(time.DateOnly), Tenant: row.Tenant, Policy: row.Policy, Unit: row.Unit, Amount: row.Amount}
	})}, err
}

func readDay(field, text string) (time.Time, error) {
	day, err := time.Parse(time.DateOnly, text)
	if err != nil && text != "" {
		return day, invalidField(field, "must be a day, such as 2026-01-31")
	}
	return day, nil
}

// prefersCSV reports whether Accept names CSV, and JSON with no more weight.
func prefersCSV(accept []string) bool {
	weights := map[string]float64{}
	for item := range strings.SplitSeq(strings.Join(accept, ","), ",") {
		if kind, params, err := mime.ParseMediaType(item); err == nil {
			weights[kind], _ = strconv.ParseFloat(cmp.Or(params["q"], "1"), 64) // a bad weight is none
		}
	}
	return weights["text/csv"] > 0 && weights["text/csv"] >= weights["application/json"]
}

type csvResponse func(http.ResponseWriter) error

func (send csvResponse) VisitListMetersResponse(w http.ResponseWriter) error { return send(w) }

func (s *session) sendMeters(ctx context.Context, w http.ResponseWriter, q core.MeterQuery) error {
	stream, end := s.stream(w)
	defer end()
	w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	out := bufio.NewWriterSize(stream, streamChunk)
	_, err := out.WriteString("day,tenant,policy,unit,amount\r\n")
	for row, readErr := range policy.MeterRows(ctx, s.Node.Backend.Namespace(s.grant.Namespace), q) {
		if err = readErr; err == nil {
			_, err = fmt.Fprintf(out, "%s,%s,%s,%s,%d\r\n",
				row.Day.Format(time.DateOnly), textCell(row.Tenant), textCell(row.Policy), textCell(row.Unit), row.Amount)
		}
		if err != nil {
			break
		}
	}
	if err == nil {
		err = out.Flush()
	}
	if err != nil && stream.sent == 0 {
		problemOf(err).Write(w)
	} else if err != nil {
		panic(http.ErrAbortHandler) // half an invoice must not pass for a whole one
	}
	return nil
}

// textCell writes a name so that no spreadsheet runs it as a formula, whether it
// splits rows at commas, semicolons or tabs. An apostrophe goes before what could
// start one, and before an apostrophe there, so that the name can be restored.
func textCell(name string) string {
	var cell strings.Builder
	start := true
	for _, r := range name {
		if start && (strings.ContainsRune(`=+-@＝＋－＠'"`, r) || unicode.IsSpace(r) || unicode.IsControl(r)) {
			cell.WriteByte('\'')
		}
		cell.WriteRune(r)
		start = strings.ContainsRune(";\t\r\n", r)
	}
	if strings.ContainsAny(name, ",;\"\t\r\n") {
		return `"` + strings.ReplaceAll(cell.String(), `"`, `""`) + `"`
	}
	return cell.String()
}
