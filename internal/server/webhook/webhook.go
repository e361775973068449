// Package webhook delivers the alerts in a node's queues to a URL, signed as
// Standard Webhooks (https://www.standardwebhooks.com) describes.
package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/engine/jobs"
	"github.com/penstock-gateway/penstock/internal/base/timing"
	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/service/node"
)

const (
	timeout  = 15 * time.Second
	attempts = 84 // which the backoff spreads over three days
	drain    = time.Second
)

// A redirect is a failure: to follow it would turn the POST into a GET that succeeds.
var client = &http.Client{Timeout: timeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// A Sender runs a worker for each namespace. The zero value sends nothing.
type Sender struct {
	mu      sync.Mutex
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Configure sends the alerts of n to hook from now on. With nil they wait in their queues.
func (s *Sender) Configure(n *node.Node, hook *config.Webhook) {
	s.Close()
	n.Alerts.Search()
	if hook == nil || hook.Key == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var ctx context.Context
	ctx, s.stop = context.WithCancel(n.Life)
	s.running.Go(func() { work(ctx, n, hook) })
}

// Close stops the workers. What they have not delivered stays in the queues.
func (s *Sender) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stop != nil {
		s.stop()
		s.running.Wait()
	}
}

func work(ctx context.Context, n *node.Node, hook *config.Webhook) {
	store, _ := engine.Open("", node.Use(n)) // only opening a node can fail
	options := jobs.Options{Attempts: attempts, Backoff: backoff, Drain: drain, Logger: n.Logger}
	var workers sync.WaitGroup
	defer workers.Wait()
	for served := map[string]bool{}; ctx.Err() == nil; timing.Sleep(ctx, time.Second) {
		for _, name := range n.Alerts.Namespaces() {
			if served[name] {
				continue
			}
			served[name] = true
			workers.Go(func() {
				if err := jobs.Queue[[]byte](core.AlertQueue).Work(ctx, store.Namespace(name), options, func(ctx context.Context, job jobs.Job[[]byte]) error {
					return deliver(ctx, hook, name, job.Value)
				}); err != nil {
					n.Logger.Error("alerts are no longer delivered", "namespace", name, "error", err)
				}
			})
		}
	}
}

func backoff(attempt int) time.Duration {
	delay := min(time.Second<<min(attempt-1, 12), time.Hour)
	return delay + rand.N(delay/10)
}

func deliver(ctx context.Context, hook *config.Webhook, namespace string, body []byte) error {
	// Any service may add to its own queue, and must not get a signature for another's namespace.
	var alert core.Alert
	if err := json.Unmarshal(body, &alert); err != nil || alert.ID == "" || alert.Data.Namespace != namespace {
		return jobs.Permanent(errors.New("the job is not an alert of this namespace"))
	}
	body, _ = json.Marshal(alert) // it was just read from JSON
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, hook.URL, bytes.NewReader(body))
	if err != nil {
		return err
	}
	now := strconv.FormatInt(time.Now().Unix(), 10)
	mac := hmac.New(sha256.New, hook.Key)
	mac.Write(append([]byte(alert.ID+"."+now+"."), body...))
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("Webhook-Id", alert.ID)
	r.Header.Set("Webhook-Timestamp", now)
	r.Header.Set("Webhook-Signature", "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))

	answer, err := client.Do(r)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("webhook: %w", failure.Err) // without the URL, which may hold a secret
	} else if err != nil {
		return err
	}
	defer answer.Body.Close()
	if answer.StatusCode/100 != 2 {
		return fmt.Errorf("the webhook answered %d", answer.StatusCode)
	}
	return nil
}
