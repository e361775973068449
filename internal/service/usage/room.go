package usage

import (
	"cmp"
	"context"
	"fmt"

	"github.com/penstock-gateway/penstock/internal/base/codec"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// A shared back end evicts nothing. So there the history of strangers, which are
// tenants that may be made up, has a budget for each hour, for all nodes and namespaces.
const (
	strangersPart = 10        // they get one part in so many of its memory
	strangersRoom = 256 << 20 // or this, if its memory has no limit
	hoursKept     = retention/hour + 1
	pageOverhead  = 300 // what the back end takes for a page besides its pairs
)

// roomFor returns how much of a shard or page a tenant may find full and still be
// counted. A known one has as much again, which strangers cannot use up.
func roomFor(known bool, room int) int {
	if known {
		return 2 * room
	}
	return room
}

// An allowance is the bytes by which strangers may grow one page.
type allowance struct {
	forPairs, inAll int64 // new pairs stop first, so that those which have begun go on
	spent           int64
}

// spend reports whether so many bytes fit below a bound, and counts them if so.
func (a *allowance) spend(bytes int, bound int64) bool {
	fits := a.spent+int64(bytes) <= bound
	if fits {
		a.spent += int64(bytes)
	}
	return fits
}

// allow notes what strangers have spent of the book's hour, and divides the rest among some pages.
func (r *Recorder) allow(b book, spent int64, among int) (allowance, error) {
	if r.maxMemory == nil {
		return allowance{forPairs: 1 << 62, inAll: 1 << 62}, nil
	}
	key := fmt.Appendf(nil, "penstock:history-strangers:%d", b.hour)
	var total int64
	err := backend.Run(context.Background(), r.system, database, [][]byte{key}, backend.OpFunc(func(tx backend.Tx) error {
		total = spent
		in := codec.NewReader(tx.Get(key).Data)
		if in.More() {
			total += in.Int()
		}
		if err := cmp.Or(in.Err(), tx.Admit(key, backend.String, backend.Lazy)); err != nil || spent == 0 {
			return err
		}
		tx.Put(key, backend.Value{Kind: backend.String, Expires: tx.Now() + b.life(tx.Wall()), Data: codec.AppendInt(nil, total)}, backend.Lazy)
		return nil
	}))
	budget, parts := cmp.Or(r.maxMemory()/strangersPart, strangersRoom)/hoursKept, int64(max(among, 1))
	return allowance{forPairs: (budget*3/4 - total) / parts, inAll: max(budget-total, 0) / parts}, err
}
