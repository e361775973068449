package embedded

import (
	"math"
	"sync/atomic"

	"github.com/penstock-gateway/penstock/internal/base/stats"
	"github.com/penstock-gateway/penstock/internal/store/share"
)

// room is what admission knows beside the meters of memory.
type room struct {
	spills  bool // completed records leave memory for the disk
	refused [share.Pools]stats.Refusals

	onDisk      share.Ledger // the records of each owner
	diskRecords atomic.Int64 // their sum
	diskFree    atomic.Int64 // what new records may still take
	diskMargin  atomic.Int64 // what is free beyond that
	diskRefused stats.Refusals
}

const diskPool = "disk"

// A sizedDir is a directory that knows its file system.
type sizedDir interface {
	Space() (free, total int64, err error)
}

// workingSpace is the disk that logs, compactions and the answers to running
// requests need, beside a snapshot.
const workingSpace = 512 << 20

// watchDisk keeps track of the room on the disk of dir, if it can tell.
func (k *Keyspace) watchDisk(dir any) {
	k.room.diskFree.Store(math.MaxInt64 / 16)
	sized, ok := dir.(sizedDir)
	if !ok {
		return
	}
	measure := func() {
		if free, total, err := sized.Space(); err == nil {
			margin := min(workingSpace+k.usage.total(), total/4)
			k.room.diskFree.Store(free - margin)
			k.room.diskMargin.Store(margin)
		}
	}
	measure()
	k.every(tick, measure)
}

func (k *Keyspace) pools() []stats.Pool {
	pools, limit := make([]stats.Pool, 0, share.Pools+1), k.usage.limit.Load()
	for pool := range share.Pool(share.Pools) {
		p := stats.Pool{Name: pool.String(), Used: k.usage.bytes[pool].Load(), Refused: k.room.refused[pool].Read()}
		switch free := k.usage.free(pool, limit); {
		case limit == 0:
		case pool == share.Cache:
			p.Bound, p.Elastic = max(free, 1), true
		case pool == share.Records || pool == share.Counters:
			p.Bound = p.Used + free
		default:
			p.Bound = share.Most(p.Used + free)
		}
		pools = append(pools, p)
	}
	if k.room.diskMargin.Load() > 0 {
		used := k.journal.Size() + k.room.diskRecords.Load()
		pools = append(pools, stats.Pool{
			Name: diskPool, Used: used, Bound: max(used+k.room.diskFree.Load(), 1), Refused: k.room.diskRefused.Read(),
		})
	}
	return pools
}
