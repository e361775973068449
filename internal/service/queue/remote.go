package queue

import (
	"cmp"
	"context"
	_ "embed"
	"slices"
	"strconv"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/timing"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/collection"
)

//go:embed remote.lua
var remoteScript string

const namesScript = `if ARGV[3] then redis.call('SADD', KEYS[1], ARGV[3]) return {} end
return redis.call('SMEMBERS', KEYS[1])`

// Remote is the [Store] of a back end whose namespaces are [backend.Scripted].
// The conformance suite holds it to the behaviour of [Streams].
type Remote struct{}

var _ Store = Remote{}

func (c Caller) scripted() backend.Scripted { return c.Space.(backend.Scripted) }

// list adds a queue to the names.
func (c Caller) list(ctx context.Context, queue string) error {
	_, err := c.scripted().Eval(ctx, namesScript, []string{namesKey}, []string{queue}, backend.Synced)
	return err
}

// A remoteCall is one action of remote.lua.
type remoteCall struct {
	queue      string
	extra      string // ends the name of a further key
	durability backend.Durability
}

func (r remoteCall) run(ctx context.Context, c Caller, args ...string) ([]string, error) {
	if err := checkName("queue", r.queue); err != nil {
		return nil, err
	}
	key := string(Key(r.queue))
	keys := []string{key, key + ":dead", key + ":due", key + ":leases", key + ":holders"}
	if r.extra != "" {
		keys = append(keys, key+r.extra)
	}
	return c.scripted().Eval(ctx, remoteScript, keys, args, r.durability)
}

func millis(d time.Duration) string { return strconv.FormatInt(timing.Millis(d), 10) }

func flag(set bool) string {
	if set {
		return "1"
	}
	return ""
}

// number reads what the script wrote.
func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

func count(reply []string, err error) (int, error) {
	if err != nil {
		return 0, err
	}
	return int(number(reply[0])), nil
}

// Enqueue implements [Store].
func (Remote) Enqueue(ctx context.Context, c Caller, queue string, job core.NewJob) (core.Enqueued, error) {
	if err := checkJob(job); err != nil {
		return core.Enqueued{}, err
	}
	delay, err := delayOf(job, c.scripted().Now())
	if err != nil {
		return core.Enqueued{}, err
	}
	if err := c.scripted().AdmitJob(string(Key(queue)), len(job.Payload)); err != nil {
		return core.Enqueued{}, err
	}
	call := remoteCall{queue: queue}
	if job.Key != "" {
		call.extra = dedupInfix + job.Key
	}
	add := func(listed bool) ([]string, error) {
		return call.run(ctx, c, "enqueue",
			flag(listed), string(job.Payload), millis(delay), millis(delay+cmp.Or(job.Keep, core.DefaultJobKeep)))
	}
	reply, err := add(false)
	if err == nil && len(reply) == 0 { // the names are in another hash slot
		if err = c.list(ctx, queue); err == nil {
			reply, err = add(true)
		}
	}
	if err != nil {
		return core.Enqueued{}, err
	}
	return core.Enqueued{ID: reply[0], Duplicate: reply[1] == "1"}, nil
}

// Fetch implements [Store].
func (r Remote) Fetch(ctx context.Context, c Caller, queue string, f core.Fetch) ([]core.Delivery, error) {
	f, err := completeFetch(f)
	if err != nil {
		return nil, err
	}
	for {
		jobs, waiter, err := r.fetch(ctx, c, queue, f)
		if waiter == nil {
			return jobs, err
		}
		if c.Receipt != nil {
			c.Receipt.Parked = waiter
			return nil, nil
		}
		if err := waiter.Wait(ctx); err != nil {
			return nil, err
		}
	}
}

func (Remote) fetch(ctx context.Context, c Caller, queue string, f core.Fetch) (jobs []core.Delivery, _ backend.Waiter, _ error) {
	watch := c.scripted().Watch(string(Key(queue))) // first, so that no job slips in unnoticed
	reply, err := remoteCall{queue: queue, durability: backend.Lazy}.run(ctx, c, "fetch", f.Worker, strconv.Itoa(f.Count),
		millis(f.Lease), strconv.Itoa(f.Attempts), flag(f.Resume), strconv.Itoa(batchSize), lapsedReason("%s"))
	if err == nil && len(reply) == 1 {
		if until, ok := c.WaitBudget.Until(c.scripted().Now(), f.Wait, number(reply[0])); ok {
			return nil, watch.Until(until), nil
		}
	}
	watch.Close()
	if err != nil {
		return nil, nil, err
	}
	for job := range slices.Chunk(reply[1:], 4) {
		jobs = append(jobs, core.Delivery{ID: job[0], Receipt: job[1], Attempt: int(number(job[2])), Payload: []byte(job[3])})
	}
	return jobs, nil, nil
}

// eachHeld acts on the jobs that receipts still hold, and reports which do.
func (r remoteCall) eachHeld(ctx context.Context, c Caller, texts []string, args ...string) ([]bool, error) {
	receipts, err := parseAll("receipts", texts, parseReceipt)
	if err != nil {
		return nil, err
	}
	for _, receipt := range receipts {
		args = append(args, receipt.String())
	}
	reply, err := r.run(ctx, c, args...)
	if err != nil {
		return nil, err
	}
	held := make([]bool, len(reply))
	for i := range held {
		held[i] = reply[i] == "1"
	}
	return held, nil
}

// Extend implements [Store].
func (Remote) Extend(ctx context.Context, c Caller, queue string, lease time.Duration, receipts []string) ([]bool, error) {
	if err := checkSpan("lease", lease, time.Nanosecond); err != nil {
		return nil, err
	}
	return remoteCall{queue: queue, durability: backend.Lazy}.eachHeld(ctx, c, receipts, "extend", millis(lease))
}

// Ack implements [Store].
func (Remote) Ack(ctx context.Context, c Caller, queue string, receipts []string) ([]bool, error) {
	return remoteCall{queue: queue}.eachHeld(ctx, c, receipts, "ack")
}

// Retry implements [Store].
func (Remote) Retry(ctx context.Context, c Caller, queue, receipt string, delay time.Duration, _ string) error {
	if err := checkSpan("delay", delay, 0); err != nil {
		return err
	}
	return owned(remoteCall{queue: queue}.eachHeld(ctx, c, []string{receipt}, "retry", millis(delay)))
}

// Bury implements [Store].
func (Remote) Bury(ctx context.Context, c Caller, queue, receipt, reason string) error {
	return owned(remoteCall{queue: queue}.eachHeld(ctx, c, []string{receipt}, "bury", clip(reason)))
}

// Leave implements [Store].
func (Remote) Leave(ctx context.Context, c Caller, queue, worker string) (int, error) {
	if err := checkName("worker", worker); err != nil {
		return 0, err
	}
	return count(remoteCall{queue: queue, durability: backend.Lazy}.run(ctx, c, "leave", worker))
}

// Names implements [Store].
func (Remote) Names(ctx context.Context, c Caller) ([]string, error) {
	names, err := c.scripted().Eval(ctx, namesScript, []string{namesKey}, nil, backend.Lazy)
	slices.Sort(names)
	return names, err
}

// Depth implements [Store].
func (Remote) Depth(ctx context.Context, c Caller, queue string) (core.Depth, error) {
	reply, err := remoteCall{queue: queue, durability: backend.Lazy}.run(ctx, c, "depth")
	if err != nil {
		return core.Depth{}, err
	}
	at := func(i int) int { return int(number(reply[i])) }
	return core.Depth{Ready: at(0), Delayed: at(1), Running: at(2), Dead: at(3)}, nil
}

// Dead implements [Store].
func (Remote) Dead(ctx context.Context, c Caller, queue, after string, count int) (page []core.DeadLetter, _ error) {
	last, err := checkPage(after, count)
	if err != nil || last == collection.MaxID() {
		return nil, err
	}
	reply, err := remoteCall{queue: queue, durability: backend.Lazy}.run(ctx, c, "dead", last.String(), strconv.Itoa(count), strconv.Itoa(batchSize))
	for l := range slices.Chunk(reply, 6) {
		page = append(page, core.DeadLetter{
			ID: l[0], JobID: l[1], Attempts: int(number(l[2])), Died: time.UnixMilli(number(l[3])), Reason: l[4], Payload: []byte(l[5]),
		})
	}
	return page, err
}

// Requeue implements [Store].
func (r Remote) Requeue(ctx context.Context, c Caller, queue string, letters []string) (int, error) {
	return r.clear(ctx, c, queue, letters, true)
}

// Discard implements [Store].
func (r Remote) Discard(ctx context.Context, c Caller, queue string, letters []string) (int, error) {
	return r.clear(ctx, c, queue, letters, false)
}

func (Remote) clear(ctx context.Context, c Caller, queue string, letters []string, requeue bool) (int, error) {
	if _, err := parseAll("letters", letters, parseLetter); err != nil {
		return 0, err
	}
	return count(remoteCall{queue: queue}.run(ctx, c, append([]string{"clear", flag(requeue)}, letters...)...))
}
