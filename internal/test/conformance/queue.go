package conformance

import (
	"fmt"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

func queueTests() map[string]func(*suite) {
	return map[string]func(*suite){
		"each job goes to one worker":             eachJobGoesToOneWorker,
		"a key makes duplicates until it expires": keysMakeDuplicates,
		"no job is early or holds others up":      noJobIsEarly,
		"only a lapsed lease is taken over":       onlyLapsedJobsAreTakenOver,
		"a restarted worker gets its own first":   restartedWorkerResumes,
		"leaving costs no attempt":                leavingCostsNoAttempt,
		"failures end in a dead letter":           failuresEndInDeadLetter,
		"a job that kills its workers is buried":  killerJobIsBuried,
		"a waiting fetch is woken":                waitingFetchIsWoken,
		"large jobs come in short batches":        largeJobsComeInShortBatches,
		"bad jobs are refused":                    badJobsAreRefused,
	}
}

// must fails the test on an error, as in must(s.QueueNames(ctx))(s).
func must[T any](value T, err error) func(*suite) T {
	return func(s *suite) T {
		s.t.Helper()
		s.is(err, nil)
		return value
	}
}

func errOf[T any](_ T, err error) error { return err }

func (s *suite) enqueue(payload string, job core.NewJob) core.Enqueued {
	s.t.Helper()
	job.Payload = []byte(payload)
	return must(s.Enqueue(s.ctx, "q", job))(s)
}

// fetches expects jobs written as "payload#attempt", with spaces between.
func (s *suite) fetches(fetch core.Fetch, want string) []core.Delivery {
	s.t.Helper()
	jobs := must(s.FetchJobs(s.ctx, "q", fetch))(s)
	var got []string
	for _, job := range jobs {
		got = append(got, fmt.Sprintf("%s#%d", job.Payload, job.Attempt))
	}
	equal(s, "the fetch", strings.Join(got, " "), want)
	return jobs
}

func (s *suite) depthIs(want core.Depth) {
	s.t.Helper()
	equal(s, "the depth", must(s.QueueDepth(s.ctx, "q"))(s), want)
}

func as(worker string) core.Fetch { return core.Fetch{Worker: worker, Count: 10} }

func eachJobGoesToOneWorker(s *suite) {
	ids := race(s, 20, func() (core.Enqueued, error) { return s.Enqueue(s.ctx, "q", core.NewJob{}) })
	equal(s, "the number of IDs", len(ids), 20)
	got := race(s, 30, func() (string, error) {
		jobs, err := s.FetchJobs(s.ctx, "q", core.Fetch{Worker: "w"})
		if len(jobs) == 0 {
			return "", err
		}
		return jobs[0].ID, errOf(s.AckJobs(s.ctx, "q", jobs[0].Receipt))
	})
	equal(s, "the number of empty fetches", got[""], 10)
	equal(s, "the number of jobs delivered", len(got)-1, 20)
	s.depthIs(core.Depth{})
	equal(s, "the queues", fmt.Sprint(must(s.QueueNames(s.ctx))(s)), "[q]")
}

func keysMakeDuplicates(s *suite) {
	job := core.NewJob{Key: "order:{1}", Keep: time.Hour, Delay: time.Minute}
	first := s.enqueue("a", job)
	s.Advance(time.Hour)
	must(s.AckJobs(s.ctx, "q", s.fetches(as("w"), "a#1")[0].Receipt))(s)
	equal(s, "the repeat", s.enqueue("b", job), core.Enqueued{ID: first.ID, Duplicate: true})
	equal(s, "a duplicate in another queue", must(s.Enqueue(s.ctx, "other", job))(s).Duplicate, false)
	s.Advance(time.Minute)
	equal(s, "a duplicate after the key's life", s.enqueue("c", job).Duplicate, false)
}

func noJobIsEarly(s *suite) {
	s.Advance(900 * time.Microsecond) // the store counts in whole milliseconds
	now := new(Clock).Now().Add(900 * time.Microsecond)
	s.enqueue("at", core.NewJob{At: now.Add(2 * time.Second)})
	s.enqueue("after", core.NewJob{Delay: time.Second})
	s.enqueue("past", core.NewJob{At: now.Add(-time.Hour)})
	s.depthIs(core.Depth{Ready: 1, Delayed: 2})
	s.Advance(time.Second - time.Microsecond)
	s.fetches(as("w"), "past#1")
	s.Advance(time.Second)
	s.depthIs(core.Depth{Ready: 1, Delayed: 1, Running: 1})
	s.fetches(as("w"), "after#1")
	s.Advance(2 * time.Millisecond)
	s.fetches(as("w"), "at#1")
}

func onlyLapsedJobsAreTakenOver(s *suite) {
	s.enqueue("slow", core.NewJob{})
	s.enqueue("orphan", core.NewJob{})
	jobs := s.fetches(as("ann"), "slow#1 orphan#1")
	s.Advance(core.DefaultJobLease - time.Millisecond)
	s.fetches(core.Fetch{Worker: "hasty", Lease: time.Millisecond}, "")
	must(s.ExtendJobs(s.ctx, "q", time.Minute, jobs[0].Receipt))(s)
	s.Advance(time.Millisecond)
	s.depthIs(core.Depth{Ready: 1, Running: 1})
	equal(s, "the ID", s.fetches(as("bob"), "orphan#2")[0].ID, jobs[1].ID)

	slow, old := jobs[0].Receipt, jobs[1].Receipt
	s.is(s.RetryJob(s.ctx, "q", old, 0, "late"), core.ErrNotOwner)
	s.is(s.BuryJob(s.ctx, "q", old, "late"), core.ErrNotOwner)
	equal(s, "the renewals", fmt.Sprint(must(s.ExtendJobs(s.ctx, "q", time.Hour, old, slow))(s)), "[false true]")
	equal(s, "the acks", fmt.Sprint(must(s.AckJobs(s.ctx, "q", old, slow, slow))(s)), "[false true false]")
	s.depthIs(core.Depth{Running: 1})
}

func restartedWorkerResumes(s *suite) {
	for _, payload := range []string{"lapsed", "live", "mine", "new"} {
		s.enqueue(payload, core.NewJob{})
	}
	s.fetches(core.Fetch{Worker: "dead", Lease: time.Second}, "lapsed#1")
	s.fetches(core.Fetch{Worker: "other"}, "live#1")
	before := s.fetches(core.Fetch{Worker: "me"}, "mine#1")
	s.Advance(time.Second)
	s.fetches(core.Fetch{Worker: "me", Count: 10, Resume: true}, "mine#2 lapsed#2 new#1")
	s.is(s.BuryJob(s.ctx, "q", before[0].Receipt, ""), core.ErrNotOwner)
}

func leavingCostsNoAttempt(s *suite) {
	s.enqueue("a", core.NewJob{})
	old := s.fetches(as("ann"), "a#1")[0]
	equal(s, "the jobs freed", must(s.LeaveQueue(s.ctx, "q", "ann"))(s), 1)
	equal(s, "the jobs freed again", must(s.LeaveQueue(s.ctx, "q", "ann"))(s), 0)
	s.fetches(core.Fetch{Worker: "bob", Attempts: 1}, "a#1")
	s.is(s.BuryJob(s.ctx, "q", old.Receipt, ""), core.ErrNotOwner)
}

func failuresEndInDeadLetter(s *suite) {
	id := s.enqueue("a", core.NewJob{}).ID
	s.enqueue("b", core.NewJob{})
	jobs := s.fetches(as("w"), "a#1 b#1")
	s.is(s.RetryJob(s.ctx, "q", jobs[0].Receipt, time.Second, "once"), nil)
	s.fetches(as("w"), "")
	s.Advance(2 * time.Second)
	s.is(s.BuryJob(s.ctx, "q", s.fetches(as("w"), "a#2")[0].Receipt, "x"+strings.Repeat("é", 1000)), nil)
	s.is(s.BuryJob(s.ctx, "q", jobs[1].Receipt, "hopeless"), nil)
	s.depthIs(core.Depth{Dead: 2})

	a := must(s.DeadLetters(s.ctx, "q", "", 1))(s)[0]
	equal(s, "the letter", fmt.Sprintf("%s %s %d %s", a.JobID, a.Payload, a.Attempts, a.Reason), id+" a 2 x"+strings.Repeat("é", 511))
	equal(s, "the time of death", a.Died.Sub(new(Clock).Now()), 2*time.Second)
	rest := must(s.DeadLetters(s.ctx, "q", a.ID, 10))(s)
	equal(s, "the rest", fmt.Sprintf("%d %s", len(rest), rest[0].Reason), "1 hopeless")

	equal(s, "the number requeued", must(s.Requeue(s.ctx, "q", a.ID, a.ID))(s), 1)
	equal(s, "the number discarded", must(s.Discard(s.ctx, "q", a.ID, rest[0].ID))(s), 1)
	equal(s, "the ID", s.fetches(as("w"), "a#1")[0].ID, id)
	s.depthIs(core.Depth{Running: 1})
}

func killerJobIsBuried(s *suite) {
	s.enqueue("a", core.NewJob{})
	for _, want := range []string{"a#1", "a#2", "a#3", "a#4", ""} {
		s.fetches(as("w"), want)
		s.Advance(core.DefaultJobLease)
	}
	s.depthIs(core.Depth{Dead: 1})
}

func waitingFetchIsWoken(s *suite) {
	answers := start(s, 3, func() (int, error) {
		jobs, err := s.FetchJobs(s.ctx, "q", core.Fetch{Worker: "w", Wait: forever})
		return len(jobs), err
	})
	s.AwaitParked(3)
	for range 3 {
		s.enqueue("a", core.NewJob{})
	}
	equal(s, "the number of fetches with one job", answers()[1], 3)
}

func largeJobsComeInShortBatches(s *suite) {
	for range 3 {
		must(s.Enqueue(s.ctx, "q", core.NewJob{Payload: make([]byte, core.MaxPayloadSize)}))(s)
	}
	equal(s, "the first batch", len(must(s.FetchJobs(s.ctx, "q", as("w")))(s)), 2)
	equal(s, "the second batch", len(must(s.FetchJobs(s.ctx, "q", as("w")))(s)), 1)
}

func badJobsAreRefused(s *suite) {
	for _, job := range []core.NewJob{
		{Payload: make([]byte, core.MaxPayloadSize+1)}, {Delay: -1}, {Delay: 1, At: time.Now()}, {Keep: time.Hour}, {Key: strings.Repeat("k", 1025)},
	} {
		s.is(errOf(s.Enqueue(s.ctx, "q", job)), core.ErrInvalid)
	}
	s.is(errOf(s.Enqueue(s.ctx, "q}", core.NewJob{})), core.ErrInvalid)
	for _, fetch := range []core.Fetch{{}, {Worker: "a/b"}, {Worker: "w", Count: core.MaxJobBatch + 1}, {Worker: "w", Attempts: -1}, {Worker: "w", Wait: -1}} {
		s.is(errOf(s.FetchJobs(s.ctx, "q", fetch)), core.ErrInvalid)
	}
	s.is(errOf(s.AckJobs(s.ctx, "q", "nonsense")), core.ErrInvalid)
	s.is(errOf(s.Requeue(s.ctx, "q", "nonsense")), core.ErrInvalid)
	equal(s, "the number requeued", must(s.Requeue(s.ctx, "q", "1-1"))(s), 0)
	equal(s, "the number of queues", len(must(s.QueueNames(s.ctx))(s)), 0)
}
