package queue

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/collection"
)

// moveChunk is how many jobs or deduplication keys one script call takes.
const moveChunk = 500

// Moved counts jobs and dead letters.
type Moved struct {
	Copied  int
	Present int // an earlier Move had copied them
}

// Move copies the queues of an embedded namespace to one that is
// [backend.Scripted]. Jobs keep their IDs, attempts, due times and leases. The
// target remembers for a week what it got, so a second Move adds nothing twice.
func Move(ctx context.Context, from, to backend.Namespace, moved *Moved) error {
	source, target := Caller{Space: from}, Caller{Space: to}
	names, err := Streams{}.Names(ctx, source)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := moveQueue(ctx, source, target, name, moved); err != nil {
			return fmt.Errorf("queue %q: %w", name, err)
		}
	}
	return moveDedupKeys(ctx, source, target)
}

// A movedJob is an entry, and where it stands in its queue.
type movedJob struct {
	collection.Entry
	place  string // "due", "leased" or "dead"
	time   int64  // when it is due, its lease ends, or it died
	holder string // of its lease
}

func (q *state) jobs() (jobs []movedJob, _ error) {
	if q.exists() {
		for entry := range q.group.Ready(math.MaxInt64) {
			due := cmp.Or(entry.Due, min(int64(entry.ID.Millis), q.tx.Now()))
			jobs = append(jobs, movedJob{Entry: entry, place: "due", time: due})
		}
		for p := range q.group.PendingFrom(collection.ID{}) {
			if entry, ok := q.group.Stream().Entry(p.ID); ok {
				jobs = append(jobs, movedJob{entry, "leased", p.DeliveredAt, fmt.Sprint(p.Deliveries, "/", p.Owner.Name)})
			}
		}
	}
	slices.SortFunc(jobs, func(a, b movedJob) int {
		return cmp.Or(cmp.Compare(a.ID.Millis, b.ID.Millis), cmp.Compare(a.ID.Seq, b.ID.Seq))
	})
	for entry := range q.dead.Range(collection.ID{}, collection.MaxID(), false) {
		jobs = append(jobs, movedJob{Entry: entry, place: "dead", time: int64(entry.ID.Millis)})
	}
	return jobs, nil
}

func moveQueue(ctx context.Context, from, to Caller, name string, moved *Moved) error {
	jobs, err := within(ctx, from, name, (*state).jobs)
	if err != nil {
		return err
	}
	if err := to.list(ctx, name); err != nil {
		return err
	}
	for len(jobs) > 0 {
		args, n := []string{"adopt"}, 0
		for size := 0; n < min(len(jobs), moveChunk) && size < batchSize; n++ {
			j := jobs[n]
			r := recordOf(j.Entry)
			args = append(args, j.place, j.ID.String(), r.id, strconv.Itoa(r.attempts),
				strconv.FormatInt(j.time, 10), cmp.Or(j.holder, r.reason), string(r.payload))
			size += len(r.payload)
		}
		added, err := count(remoteCall{queue: name, extra: ":moved"}.run(ctx, to, args...))
		if err != nil {
			return err
		}
		jobs, moved.Copied, moved.Present = jobs[n:], moved.Copied+added, moved.Present+n-added
	}
	return nil
}

// dedupScript stores deduplication keys as remote.lua does.
const dedupScript = `for i, key in ipairs(KEYS) do
  local life = string.match(ARGV[i + 2], '%d+') - ARGV[2]
  if life > 0 then redis.call('SET', key, ARGV[i + 2], 'PX', string.format('%.0f', life), 'NX') end
end
return {}`

func moveDedupKeys(ctx context.Context, from, to Caller) error {
	keys, values := map[string][]string{}, map[string][]string{} // by queue, which is a hash slot
	err := from.Space.Each(ctx, 0, func(key []byte, v backend.Value) bool {
		if v.Kind != backend.String || !Owns(key) {
			return true
		}
		if queue, _, ok := strings.Cut(string(key), "}"+dedupInfix); ok {
			keys[queue] = append(keys[queue], string(key))
			values[queue] = append(values[queue], fmt.Sprintf("%d %s", v.Expires, v.Data))
		}
		return true
	})
	for queue, all := range keys {
		for at := 0; at < len(all) && err == nil; at += moveChunk {
			end := min(at+moveChunk, len(all))
			_, err = to.scripted().Eval(ctx, dedupScript, all[at:end], values[queue][at:end], backend.Synced)
		}
	}
	return err
}
