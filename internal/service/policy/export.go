package policy

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

const (
	defaultMeterPage = 100
	maxMeterPage     = 1000
	sheetsAtOnce     = 64
)

// MeterPage implements [core.Meters] for a namespace.
func MeterPage(ctx context.Context, space backend.Namespace, q core.MeterQuery) (rows []core.MeterRow, next string, err error) {
	size := cmp.Or(q.PageSize, defaultMeterPage)
	if size < 1 || size > maxMeterPage {
		return nil, "", invalid("page_size", fmt.Sprintf("must be from 1 to %d", maxMeterPage))
	}
	s, err := selectRows(ctx, space, q)
	if err != nil {
		return nil, "", err
	}
	for row, err := range s.rows(ctx, space) {
		if err != nil {
			return nil, "", err
		}
		if len(rows) == size {
			return rows, cursorAfter(listings.keep(&s), rows[size-1]), nil
		}
		rows = append(rows, row)
	}
	listings.drop(s.listing)
	return rows, "", nil
}

// MeterRows yields all the rows that q selects, whatever its page size. It holds
// the names of their keys, and the rows of only a few at a time.
func MeterRows(ctx context.Context, space backend.Namespace, q core.MeterQuery) iter.Seq2[core.MeterRow, error] {
	return func(yield func(core.MeterRow, error) bool) {
		if s, err := selectRows(ctx, space, q); err != nil {
			yield(core.MeterRow{}, err)
		} else {
			s.rows(ctx, space)(yield)
		}
	}
}

func (s *selection) rows(ctx context.Context, space backend.Namespace) iter.Seq2[core.MeterRow, error] {
	return func(yield func(core.MeterRow, error) bool) {
		for chunk := range slices.Chunk(s.keys, sheetsAtOnce) {
			sheets, err := readSheets(ctx, space, chunk)
			if err != nil {
				yield(core.MeterRow{}, err)
				return
			}
			for i, rows := range sheets {
				for _, row := range rows {
					if s.takes(chunk[i], row) && !yield(row, nil) {
						return
					}
				}
			}
		}
	}
}

// A selection is a query with its cursor read.
type selection struct {
	core.MeterQuery
	lastKey string
	last    core.MeterRow
	listing string   // the name under which the keys may have been kept
	keys    []string // from lastKey on
}

func selectRows(ctx context.Context, space backend.Namespace, q core.MeterQuery) (s selection, err error) {
	if s, err = selectionOf(q); err == nil && !listings.restore(&s) {
		s.keys, err = s.scan(ctx, space)
	}
	return s, err
}

func cursorAfter(listing string, row core.MeterRow) string {
	key := appendSheetKey([]byte(listing+" "), row.Tenant, row.Policy, monthOf(row.Day))
	return base64.RawURLEncoding.EncodeToString(fmt.Appendf(key, " %s %s", row.Day.Format(time.DateOnly), row.Unit))
}

func selectionOf(q core.MeterQuery) (s selection, err error) {
	s.MeterQuery = q
	s.From, s.To = q.From.Truncate(24*time.Hour), q.To.Truncate(24*time.Hour)
	if !s.To.IsZero() && s.From.After(s.To) {
		return s, invalid("from", "may not be later than to")
	}
	if q.After == "" {
		return s, nil
	}
	cursor, err := base64.RawURLEncoding.DecodeString(q.After)
	if parts := strings.SplitN(string(cursor), " ", 4); err == nil && len(parts) == 4 {
		s.listing, s.lastKey, s.last.Unit = parts[0], parts[1], parts[3]
		if s.last.Day, err = time.Parse(time.DateOnly, parts[2]); err == nil {
			return s, nil
		}
	}
	return s, invalid("after", "must be the next of an earlier page")
}

// scan returns the months that may have rows, in order.
func (s *selection) scan(ctx context.Context, space backend.Namespace) (keys []string, err error) {
	prefix := []byte(meterPrefix)
	if s.Tenant != "" {
		prefix = append(appendEscaped(prefix, s.Tenant), '}')
	}
	err = backend.EachKey(ctx, space, string(prefix), func(key string) {
		first, ok := parseSheetKey(key)
		if ok && key >= s.lastKey && (s.Policy == "" || s.Policy == first.Policy) &&
			monthOf(first.Day) >= monthOf(s.From) && (s.To.IsZero() || !first.Day.After(s.To)) {
			keys = append(keys, key)
		}
	})
	slices.Sort(keys)
	return slices.Compact(keys), err
}

func (s *selection) takes(key string, row core.MeterRow) bool {
	return !row.Day.Before(s.From) && (s.To.IsZero() || !row.Day.After(s.To)) && (key != s.lastKey || compareRows(row, s.last) > 0)
}

func readSheets(ctx context.Context, space backend.Namespace, keys []string) ([][]core.MeterRow, error) {
	sheets, tasks := make([][]core.MeterRow, len(keys)), make([]backend.Task, len(keys))
	for i, name := range keys {
		key := []byte(name)
		tasks[i] = backend.Task{Keys: [][]byte{key}, Op: backend.OpFunc(func(tx backend.Tx) (err error) {
			sheets[i], err = readSheet(tx, key)
			return err
		})}
	}
	return sheets, backend.RunEach(ctx, space, 0, tasks, sheetsAtOnce)
}
