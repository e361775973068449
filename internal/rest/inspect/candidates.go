package inspect

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// candidates yields in order the keys after page.After under which f may find a
// record. It asks only the back end's index.
func (r Reader) candidates(ctx context.Context, f RecordFilter, page Page) iter.Seq2[string, error] {
	const leastBatch = 64
	q := backend.RecordQuery{
		ClientKey: escape(f.Key), Open: f.State != "" && f.State != core.Completed,
		After: page.After, Most: max(page.Size+1, leastBatch),
	}
	if f.Tenant != "" {
		if q.Prefix = format.IdempotencyPrefix + escape(f.Tenant) + ":"; f.Caller != "" {
			q.Prefix += escape(f.Caller) + ":"
		}
	} else if f.Caller != "" {
		q.Prefix = format.IdempotencyPrefix
	}
	return func(yield func(string, error) bool) {
		for more := true; more; {
			keys, err := r.Space.FindRecords(ctx, 0, q)
			if err != nil {
				yield("", err)
				return
			}
			after := q.After
			if more = len(keys) == q.Most; more {
				q.After = f.skipFrom(keys[len(keys)-1])
			}
			// The filter's key may be a whole one, which needs no index.
			if at, seen := slices.BinarySearch(keys, f.Key); !seen && f.Key > after && (!more || f.Key <= q.After) {
				keys = slices.Insert(keys, at, f.Key)
			}
			for _, key := range keys {
				if f.selects(key) && !yield(key, nil) {
					return
				}
			}
		}
	}
}

func (f RecordFilter) selects(key string) bool {
	s := scopeOf(key)
	return (f.Key == "" || key == f.Key || s.ClientKey == f.Key) &&
		(f.Tenant == "" || s.Tenant == f.Tenant) && (f.Caller == "" || s.Caller == f.Caller)
}

// skipFrom returns where to go on after a key. A search for a caller of any tenant
// jumps over each tenant's other callers.
func (f RecordFilter) skipFrom(key string) string {
	tenant, _, ok := strings.Cut(strings.TrimPrefix(key, format.IdempotencyPrefix), ":")
	if f.Caller == "" || !ok {
		return key
	}
	tenant = format.IdempotencyPrefix + tenant
	switch wanted := tenant + ":" + escape(f.Caller) + ":"; {
	case strings.HasPrefix(key, wanted):
		return key
	case key < wanted:
		return wanted
	default:
		return tenant + ";" // which follows the colon
	}
}

func escape(part string) string { return string(format.AppendPart(nil, part)) }
