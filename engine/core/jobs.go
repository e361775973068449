package core

import (
	"context"
	"time"
)

// Defaults and bounds of job queues.
const (
	DefaultJobLease = 30 * time.Second
	DefaultAttempts = 4
	DefaultJobKeep  = 24 * time.Hour // of a deduplication key

	MaxPayloadSize = 4 << 20 // bytes in a job
	MaxJobBatch    = 1000    // jobs or dead letters in one call
)

// An Enqueuer adds jobs to queues. The name of a queue, like that of a worker,
// has 1 to 200 letters, digits and characters of "._:-".
type Enqueuer interface {
	// Enqueue adds a job, creating the queue if need be.
	Enqueue(ctx context.Context, queue string, job NewJob) (Enqueued, error)
}

// Jobs is what a worker needs of a store. Package jobs has a worker.
//
// A receipt holds its job until that is finished or given to another worker,
// which can happen once the lease has expired.
type Jobs interface {
	// FetchJobs leases jobs that are due, first those whose lease has expired.
	FetchJobs(ctx context.Context, queue string, fetch Fetch) ([]Delivery, error)

	// ExtendJobs makes leases last for d from now, and reports for each receipt
	// whether it still holds its job.
	ExtendJobs(ctx context.Context, queue string, d time.Duration, receipts ...string) ([]bool, error)

	// AckJobs deletes finished jobs, and reports for each receipt whether it
	// held its job.
	AckJobs(ctx context.Context, queue string, receipts ...string) ([]bool, error)

	// RetryJob makes a job due again after delay, or fails with [ErrNotOwner].
	RetryJob(ctx context.Context, queue, receipt string, delay time.Duration, reason string) error

	// BuryJob moves a job to the dead letters, or fails with [ErrNotOwner].
	BuryJob(ctx context.Context, queue, receipt, reason string) error

	// LeaveQueue frees the jobs that a worker holds, without counting their
	// attempts, and returns how many there were.
	LeaveQueue(ctx context.Context, queue, worker string) (int, error)
}

// Queues is what an operator needs of a store.
type Queues interface {
	// QueueNames lists the queues in order.
	QueueNames(ctx context.Context) ([]string, error)

	// QueueDepth counts a queue's jobs. One that does not exist has none.
	QueueDepth(ctx context.Context, queue string) (Depth, error)

	// DeadLetters lists up to count dead letters, oldest first, from the start
	// or after the one with the given ID. Large payloads make a page shorter;
	// only an empty one is the end.
	DeadLetters(ctx context.Context, queue, after string, count int) ([]DeadLetter, error)

	// Requeue turns dead letters back into jobs, with all their attempts, and
	// returns how many it found.
	Requeue(ctx context.Context, queue string, letters ...string) (int, error)

	// Discard deletes dead letters and returns how many it found.
	Discard(ctx context.Context, queue string, letters ...string) (int, error)
}

// A NewJob is a job to enqueue. It is due at once unless Delay or At is set.
type NewJob struct {
	Payload []byte
	Delay   time.Duration
	At      time.Time // by the store's clock

	// Key, if set, makes later jobs with the same key duplicates, until Keep
	// after this one is due. Keep defaults to [DefaultJobKeep].
	Key  string
	Keep time.Duration
}

// Enqueued is the answer to [Enqueuer.Enqueue].
type Enqueued struct {
	ID        string // unique within the queue
	Duplicate bool   // nothing was added, and ID is that of the first job
}

// A Fetch says who asks for jobs, and on what terms.
type Fetch struct {
	_ growing

	Worker string        // unique among the queue's live workers
	Count  int           // the most to return; zero means one
	Lease  time.Duration // zero means [DefaultJobLease]
	Wait   time.Duration // how long to wait for the first job

	// Attempts is how often a job may be delivered; zero means [DefaultAttempts].
	// A job whose last lease has expired becomes a dead letter.
	Attempts int

	// Resume says that the worker has restarted: the leases under its name expire
	// now, and it gets those jobs first.
	Resume bool
}

// A Delivery is a job in a worker's hands.
type Delivery struct {
	ID      string // the same in every attempt
	Receipt string // proves this attempt
	Attempt int    // from 1
	Payload []byte
}

// Depth counts the jobs of a queue.
type Depth struct {
	Ready   int // due, and waiting for a worker
	Delayed int // not yet due, retries included
	Running int // under a live lease
	Dead    int
}

// A DeadLetter is a job that has used up its attempts.
type DeadLetter struct {
	ID       string // of the letter
	JobID    string
	Attempts int
	Died     time.Time
	Reason   string // of the last failure, cut to 1 KiB
	Payload  []byte
}
