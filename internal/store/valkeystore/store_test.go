//go:build unix

package valkeystore_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/engine/valkey"
	"github.com/penstock-gateway/penstock/internal/service/pubsub"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestBadURLs(t *testing.T) {
	const host = "valkey://:hunter2@127.0.0.1:1"
	for url, reason := range map[string]string{
		"":                                    "must be a URL",
		"127.0.0.1:1":                         "must be a URL",
		"valkey://:hunter2#@127.0.0.1:1":      "must be a URL",
		"http://:hunter2@127.0.0.1:1":         "must start with valkey://",
		host + "/zero":                        "database number",
		host + "?replica=1":                   `"replica": is not known`,
		host + "?replicas=-1":                 "a number from 0",
		host + "?persistence=none":            "must be managed",
		host + "?timeout=3":                   "a duration",
		host + "?prefix={a}":                  "letters, digits",
		host + "?prefix=a&prefix=b":           "twice",
		host + "?addr=nowhere":                "must be HOST:PORT",
		host + "?addr=" + host:                "must be HOST:PORT",
		host + "?addr=hunter2@127.0.0.1:1":    "must be HOST:PORT",
		host + ",127.0.0.1:2":                 "parameter addr",
		host + "?tls_ca=ca.pem":               "needs valkeys://",
		"valkeys://127.0.0.1:1?tls_cert=a":    "needs both",
		"valkeys://127.0.0.1:1?tls_ca=no.pem": "no.pem",
	} {
		refusedWith(t, url, reason)
	}
}

func TestUnfitStoresAreRefused(t *testing.T) {
	t.Parallel()
	v := testkit.StartValkey(t, "--maxmemory", "100mb", "--maxmemory-policy", "volatile-lru")
	refusedWith(t, v.URL, `maxmemory-policy is "volatile-lru" and must be noeviction`)
	refusedWith(t, v.AddReplica().URL, "is a replica")
	refusedWith(t, v.URL+"?addr="+v.Addr, "several addresses")

	v.Do("CONFIG", "SET", "maxmemory-policy", "noeviction")
	m := join(t, private(v))
	testkit.NoError(t, m.Health())
	v.Do("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
	testkit.Eventually(t, "the node to notice", func() bool { return errors.Is(m.Health(), core.ErrUnavailable) })
}

func TestCredentials(t *testing.T) {
	t.Parallel()
	v := testkit.StartValkey(t)
	addUser(v)
	v.Do("CONFIG", "SET", "requirepass", "other")
	refusedWith(t, "valkey://shop:hunter2@"+v.Addr, "WRONGPASS")
	refusedWith(t, v.URL, "NOAUTH")
	e := must(valkey.Open("valkey://shop:p%40ss@" + v.Addr + "/3?timeout=30s"))(t)
	equal(t, "what remains", must(e.CheckKey(t.Context(), "k", hourly, 1))(t).Remaining, 99)
	testkit.NoError(t, e.Close())
	_, err := e.CheckKey(t.Context(), "k", hourly, 1)
	is(t, err, core.ErrUnavailable)
}

func TestClaimNeedsItsReplica(t *testing.T) {
	t.Parallel()
	ctx, v := t.Context(), testkit.StartValkey(t)
	replica := v.AddReplica()
	patient := join(t, v.URL+"?timeout=30s")
	equal(t, "the claim", must(patient.Begin(ctx, "confirmed", request))(t).State, core.Acquired)
	equal(t, "its copies on the replica", replica.Do("EXISTS", "penstock:default:0:confirmed"), "1")

	hasty, relaxed := join(t, v.URL+"?timeout=2s"), join(t, v.URL+"?timeout=30s", engine.WithDurability(engine.Relaxed))
	replica.Pause()
	claim, err := hasty.Begin(ctx, "unconfirmed", request)
	is(t, err, core.ErrUnavailable)
	equal(t, "the token", claim.Token, 0)
	equal(t, "a limit check", must(patient.CheckKey(ctx, "limit", hourly, 1))(t).Outcome, core.Allowed)
	equal(t, "a relaxed claim", must(relaxed.Begin(ctx, "relaxed", request))(t).State, core.Acquired)
}

// Clients repeat these calls after a failure, and the second run finds its work done.
func TestRepeatNeedsItsReplicaToo(t *testing.T) {
	t.Parallel()
	ctx, v := t.Context(), testkit.StartValkey(t)
	alone, strict := join(t, v.URL+"?timeout=30s"), join(t, v.URL+"?timeout=1s&replicas=1")
	token := must(alone.Begin(ctx, "order", request))(t).Token
	testkit.NoError(t, alone.Put(ctx, "page", core.Item{TTL: time.Hour}))
	subject := core.Subject{Policy: "p", Tenant: "t", Limits: []core.Limit{{Name: "l", Limit: 9, Period: time.Hour, Durable: true}}}
	for name, call := range map[string]func(member) error{
		"completion":   func(m member) error { return m.Complete(ctx, "order", token, nil) },
		"invalidation": func(m member) error { return m.Invalidate(ctx, []string{"page"}, nil) },
		"charge": func(m member) error {
			_, err := m.Check(ctx, subject, core.Charge{ID: "c"})
			return err
		},
		"job": func(m member) error {
			_, err := m.Enqueue(ctx, "q", core.NewJob{Key: "k"})
			return err
		},
	} {
		testkit.NoError(t, call(alone))
		if err := call(strict); !errors.Is(err, core.ErrUnavailable) {
			t.Errorf("the repeated %s: got %v", name, err)
		}
		testkit.NoError(t, call(alone))
	}
}

func TestReplicasCanBeRequired(t *testing.T) {
	t.Parallel()
	_, err := join(t, testkit.StartValkey(t).URL+"?timeout=2s&replicas=1").Begin(t.Context(), "k", request)
	is(t, err, core.ErrUnavailable)
}

// The charge is in Valkey's socket when the node gives up on it. It must be
// neither sent again nor, once it is older than a commit may be, applied.
func TestCommitThatTimesOut(t *testing.T) {
	t.Parallel()
	ctx, v := t.Context(), testkit.StartValkey(t)
	patient, hasty := join(t, v.URL+"?timeout=30s"), join(t, v.URL+"?timeout=2500ms")
	must(patient.CheckKey(ctx, "warm", hourly, 1))(t) // loads the script
	v.Pause()
	_, err := hasty.CheckKey(ctx, "k", hourly, 1)
	is(t, err, core.ErrUnavailable)
	v.Resume()
	v.Do("PING") // by now it has read the commit
	equal(t, "what remains", must(patient.CheckKey(ctx, "k", hourly, 1))(t).Remaining, 99)
}

func TestACallerThatGaveUpIsChargedNothing(t *testing.T) {
	t.Parallel()
	v := testkit.StartValkey(t)
	m := join(t, private(v))
	must(m.CheckKey(t.Context(), "warm", hourly, 1))(t) // loads the script
	v.Pause()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	for range 2 { // in flight, and behind one that is
		_, err := m.Namespace("").CheckKey(ctx, "k", hourly, 1)
		is(t, err, context.DeadlineExceeded)
	}
	given := m.store.Now()
	testkit.Eventually(t, "the deadline's millisecond to pass", func() bool { return m.store.Now().Sub(given) > time.Millisecond })
	v.Resume()
	equal(t, "what remains", must(m.CheckKey(t.Context(), "k", hourly, 1))(t).Remaining, 99)
}

func TestPanicIsTheCallers(t *testing.T) {
	t.Parallel()
	m := join(t, private(testkit.StartValkey(t)))
	defer func() {
		cause, _ := recover().(string)
		equal(t, "the panic naming its cause", strings.Contains(cause, "did not declare"), true)
		must(m.CheckKey(t.Context(), "k", hourly, 1))(t)
	}()
	_, _ = m.store.Namespace("n").Update(t.Context(), 0, nil, backend.OpFunc(func(tx backend.Tx) error {
		tx.Get([]byte("k"))
		return nil
	}))
}

func TestRestartOfValkey(t *testing.T) {
	t.Parallel()
	ctx, v := t.Context(), testkit.StartValkey(t, "--appendonly", "no")
	m := join(t, private(v)+"&persistence=managed")
	subscriber := m.node.Events.Namespace("default").NewSubscriber(func() {})
	subscriber.Subscribe(pubsub.Channel, "news")
	must(m.CheckKey(ctx, "k", hourly, 50))(t)

	v.Kill()
	_, err := m.CheckKey(ctx, "k", hourly, 1)
	is(t, err, core.ErrUnavailable)
	testkit.Eventually(t, "ill health", func() bool { return m.Health() != nil })
	v.Restart()
	testkit.Eventually(t, "health", func() bool { return m.Health() == nil })
	equal(t, "what remains in the empty store", must(m.CheckKey(ctx, "k", hourly, 1))(t).Remaining, 99)
	testkit.Eventually(t, "the subscriber to hear of the gap", func() bool {
		_, err := subscriber.Take()
		return errors.Is(err, pubsub.ErrMissed)
	})
}

func TestWaiterIsWokenByAMessage(t *testing.T) {
	t.Parallel()
	ctx, v := t.Context(), testkit.StartValkey(t)
	url := private(v)
	owner, other := join(t, url), join(t, url)
	published := func() bool { return strings.Contains(v.Do("INFO", "commandstats"), "cmdstat_publish") }
	testkit.NoError(t, owner.Complete(ctx, "unwatched", must(owner.Begin(ctx, "unwatched", request))(t).Token, nil))
	equal(t, "a message with nobody waiting", published(), false)

	token := must(owner.Begin(ctx, "k", request))(t).Token
	replayed := make(chan string)
	go func() {
		claim, _ := other.Begin(ctx, "k", core.Request{Fingerprint: "f", Wait: time.Hour})
		replayed <- string(claim.Result)
	}()
	other.awaitParked(t, 1)
	testkit.NoError(t, owner.Complete(ctx, "k", token, []byte("done")))
	equal(t, "the replay", <-replayed, "done")
	equal(t, "a message for the waiter", published(), true)
}

func TestFullStore(t *testing.T) {
	t.Parallel()
	ctx, v := t.Context(), testkit.StartValkey(t)
	url := private(v)
	m := join(t, url)
	v.Do("SETRANGE", "ballast", "50000000", "x") // beside which buffers do not count
	testkit.NoError(t, m.Put(ctx, "old", tagged("v")))
	must(m.CheckKey(ctx, "counter", hourly, 1))(t)

	used := int(sumOf(`used_memory:(\d+)`, v.Do("INFO", "memory")))
	v.Do("CONFIG", "SET", "maxmemory", strconv.Itoa(used*115/100))
	nearlyFull := join(t, url)
	is(t, nearlyFull.Put(ctx, "page", tagged("v")), core.ErrFull)
	equal(t, "a claim in the room that is left", must(nearlyFull.Begin(ctx, "first", request))(t).State, core.Acquired)

	v.Do("CONFIG", "SET", "maxmemory", "1")
	_, err := m.Begin(ctx, "second", request)
	is(t, err, core.ErrFull)
	equal(t, "what remains of a counter that exists", must(m.CheckKey(ctx, "counter", hourly, 1))(t).Remaining, 98)
	equal(t, "the keys that expire, of all", sumOf(`expires=(\d+)`, v.Do("INFO", "keyspace")), sumOf(`:keys=(\d+)`, v.Do("INFO", "keyspace"))-1)
	testkit.NoError(t, m.Invalidate(ctx, []string{"old"}, []string{"a new tag"}))
	equal(t, "the entry", must(m.Get(ctx, "old", core.Lookup{Peek: true}))(t).State, core.Miss)
}

func TestForeignValueIsKept(t *testing.T) {
	t.Parallel()
	v := testkit.StartValkey(t)
	m := join(t, v.URL+"?timeout=30s")
	for _, foreign := range []string{"x", "another program's value, which is longer than a header"} {
		v.Do("SET", "penstock:default:0:k", foreign)
		_, err := m.CheckKey(t.Context(), "k", hourly, 1)
		equal(t, "the error naming its cause", err != nil && strings.Contains(err.Error(), "another program"), true)
		equal(t, "the value", v.Do("GET", "penstock:default:0:k"), foreign)
	}
}

func TestTagOutlivesItsEntries(t *testing.T) {
	t.Parallel()
	v := testkit.StartValkey(t)
	m := join(t, v.URL+"?timeout=30s")
	life := func(key string) int { return must(strconv.Atoi(v.Do("PTTL", "penstock:default:"+key)))(t) }
	testkit.NoError(t, m.Put(t.Context(), "short", tagged("v")))
	testkit.NoError(t, m.Put(t.Context(), "long", core.Item{TTL: 1000 * time.Hour, Tags: []string{"a"}}))
	testkit.NoError(t, m.Invalidate(t.Context(), nil, []string{"a"}))
	equal(t, "the tag outliving the entry", life("tag:a") > life("0:long"), true)
}
