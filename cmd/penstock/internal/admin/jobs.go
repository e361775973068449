package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"
)

// Enqueue adds a job. A key, if there is one, makes later jobs with it duplicates.
func (s *Session) Enqueue(ctx context.Context, queue string, payload Content, key string, delay time.Duration) error {
	job := given("key", key)
	job["delay_ms"] = delay.Milliseconds()
	if err := s.encode(payload, job, "payload"); err != nil {
		return err
	}
	reply, err := s.call(ctx, http.MethodPost, path("/v1/queues/%s/jobs", queue), job)
	if err != nil {
		return err
	}
	return s.printObject(reply)
}

// DeadLetters prints the jobs of a queue that have used up their attempts.
func (s *Session) DeadLetters(ctx context.Context, queue string) error {
	return s.list(ctx, path("/v1/queues/%s/dead", queue), table{"letters", "id died attempts reason payload", "No dead letters."})
}

// Requeue turns dead letters back into jobs: these, or else all.
func (s *Session) Requeue(ctx context.Context, queue string, ids []string) error {
	return s.clearLetters(ctx, queue, ids, "requeue", "Requeued")
}

// Discard deletes dead letters: these, or else all.
func (s *Session) Discard(ctx context.Context, queue string, ids []string) error {
	return s.clearLetters(ctx, queue, ids, "discard", "Discarded")
}

func (s *Session) clearLetters(ctx context.Context, queue string, ids []string, verb, done string) error {
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	named := len(ids)
	if named == 0 {
		// Listing them all first keeps a job that dies again from going round for ever.
		letters, _, err := s.collect(ctx, path("/v1/queues/%s/dead", queue), "letters", 0)
		if err != nil {
			return err
		}
		for _, letter := range letters {
			ids = append(ids, text(letter["id"]))
		}
	}
	found := 0
	for batch := range slices.Chunk(ids, maxPage) {
		reply, err := s.call(ctx, http.MethodPost, path("/v1/queues/%s/dead/%s", queue, verb), object{"letters": batch})
		if err != nil {
			return err
		}
		count, _ := reply["found"].(json.Number)
		n, _ := count.Int64()
		found += int(n)
	}
	if err := s.printLine(object{"found": found}, fmt.Sprintf("%s %d.", done, found)); err != nil || found >= named {
		return err
	}
	return fmt.Errorf("%d of the %d dead letters were %w", named-found, named, ErrNotFound)
}
