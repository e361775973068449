//go:build unix

package exactlyonce

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// A ledger is all that the clients have been told. A payment is known by its
// amount, which is also its key.
type ledger struct {
	mu         sync.Mutex
	answers    []string // the first body, by amount - 1; empty until there is one
	violations []string
}

func (l *ledger) newPayment() (amount int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.answers = append(l.answers, "")
	return len(l.answers)
}

func (l *ledger) payments() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.answers)
}

func (l *ledger) answer(amount int) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.answers[amount-1]
}

func (l *ledger) record(amount int, body string) (first string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.answers[amount-1] == "" {
		l.answers[amount-1] = body
	}
	return l.answers[amount-1]
}

func (l *ledger) violate(amount int, format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.violations = append(l.violations, fmt.Sprintf("payment %d ", amount)+fmt.Sprintf(format, args...))
}

func (l *ledger) violated() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.violations) > 0
}

// An outcome is how one try ended.
type outcome string

const (
	ran      outcome = "ran"
	replayed outcome = "replayed"
	refused  outcome = "refused" // and told to retry
	cutOff   outcome = "cut off"
	down     outcome = "down"
	wrong    outcome = "wrong"
)

func (o outcome) final() bool { return o == ran || o == replayed || o == wrong }

// client never reuses a connection, on which net/http would retry by itself.
var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

func post(ctx context.Context, url string, amount int) (*http.Response, string, error) {
	req := testkit.Must(http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(fmt.Sprintf(`{"amount": %d}`, amount))))
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Idempotency-Key", strconv.Itoa(amount))
	resp, err := client.Do(req)
	if err != nil {
		return nil, "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return resp, string(body), err
}

// try sends a payment once, and holds the response against the ledger.
func (l *ledger) try(s *service, amount int) outcome {
	url := s.url.Load()
	if url == nil {
		return down
	}
	resp, body, err := post(s.t.Context(), *url, amount)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED) && s.url.Load() != url:
		return down
	case err != nil && s.url.Load() != url:
		return cutOff
	case err != nil:
		l.violate(amount, "got no response from an instance that nobody killed: %v", err)
		return wrong
	case resp.StatusCode == http.StatusConflict && strings.Contains(body, "idempotency-in-progress"),
		resp.StatusCode == http.StatusServiceUnavailable:
		return refused
	case resp.StatusCode != http.StatusCreated || body == "":
		l.violate(amount, "was answered %s %q", resp.Status, body)
		return wrong
	}
	if first := l.record(amount, body); first != body {
		l.violate(amount, "has two answers, %q and %q", first, body)
	}
	if resp.Header.Get("Idempotent-Replayed") == "true" {
		return replayed
	}
	return ran
}

// retry tries a payment with backoff, for as long as again says or until the test ends.
func (l *ledger) retry(s *service, amount int, again func(outcome) bool) outcome {
	for wait := 5 * time.Millisecond; ; wait = min(2*wait, 100*time.Millisecond) {
		if o := l.try(s, amount); !again(o) || s.t.Context().Err() != nil {
			return o
		}
		time.Sleep(wait)
	}
}

// insist retries a payment until it is answered.
func (l *ledger) insist(s *service, amount int) outcome {
	return l.retry(s, amount, func(o outcome) bool { return !o.final() })
}

// payThrice sends a new payment to both instances, and twice to the first, all at once.
func (l *ledger) payThrice(a, b *service) {
	amount := l.newPayment()
	var copies sync.WaitGroup
	for _, s := range []*service{a, a, b} {
		copies.Go(func() { l.insist(s, amount) })
	}
	copies.Wait()
}

// payUntilKilled makes one payment after another, and returns the one that
// the kill left without an answer.
func (l *ledger) payUntilKilled(s *service) (amount int, last outcome) {
	for {
		amount = l.newPayment()
		if last = l.retry(s, amount, func(o outcome) bool { return o == refused }); last != ran && last != replayed {
			return amount, last
		}
	}
}
