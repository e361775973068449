package differential

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/resp"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

var (
	seeds = flag.Uint64("seeds", 6, "how many random sequences each test runs")
	first = flag.Uint64("first", 1, "the first seed")
)

const (
	stepsPerSeed = 2000
	historyShown = 15 // commands before a difference
)

// eachSeed runs a subtest for each seed, in RESP2 if it is even and else in RESP3.
func eachSeed(t *testing.T, run func(t *testing.T, seed uint64, protocol int)) {
	for seed := *first; seed < *first+*seeds; seed++ {
		protocol := 2 + int(seed%2)
		t.Run(fmt.Sprintf("seed %d RESP%d", seed, protocol), func(t *testing.T) { run(t, seed, protocol) })
	}
}

// startPenstock serves a node until stop is called or the test ends.
func startPenstock(t *testing.T, cfg node.Config) (addr string, stop func()) {
	t.Helper()
	cfg.Relaxed, cfg.Logger = true, slog.New(slog.DiscardHandler)
	n, err := node.Open(cfg)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server, served := resp.NewServer(resp.Config{Node: n}), make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	stop = sync.OnceFunc(func() {
		if err := errors.Join(server.Shutdown(context.Background()), <-served, n.Close()); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return listener.Addr().String(), stop
}

func startValkey(t *testing.T) string {
	t.Helper()
	addr := testkit.FreeAddr(t)
	host, port, _ := net.SplitHostPort(addr)
	// The rate of its timer bounds how soon a blocking command can time out.
	valkey := testkit.Start(t, exec.Command(testkit.Need(t, "valkey-server"),
		"--bind", host, "--port", port, "--save", "", "--dir", t.TempDir(), "--hz", "500"))
	testkit.Eventually(t, "Valkey to start", func() bool { return strings.Contains(valkey.Output(), "Ready to accept connections") })
	return addr
}

// inspect has do read everything in the databases that the grammars use.
func inspect(do func(args ...string) reply) {
	for _, db := range []string{"1", "0"} {
		do("SELECT", db)
		keys := do("KEYS", "*")
		sortItems(keys)
		for _, key := range keys.items {
			do("PEXPIRETIME", key.text)
			switch do("TYPE", key.text).text {
			case "hash":
				do("HGETALL", key.text)
			case "list":
				do("LRANGE", key.text, "0", "-1")
			case "set":
				do("SMEMBERS", key.text)
			case "zset":
				do("ZRANGE", key.text, "0", "-1", "WITHSCORES")
			case "stream":
				do("XINFO", "STREAM", key.text, "FULL", "COUNT", "0")
			default:
				do("GET", key.text)
			}
		}
	}
}

// A duel sends each command to both servers and fails at the first difference.
type duel struct {
	t            *testing.T
	ours, theirs *client
	gen          *generator
	history      []string
}

func (d *duel) send(args []string) (ours, theirs reply) {
	d.history = append(d.history, fmt.Sprintf("%q", args))
	return d.ours.do(args...), d.theirs.do(args...)
}

func (d *duel) compare(args []string, ours, theirs reply) reply {
	ours, theirs = normalize(args, ours), normalize(args, theirs)
	if !agree(args, ours, theirs) {
		d.t.Fatalf("%q\nPenstock: %v\nValkey:   %v\nafter:\n%s", args, ours, theirs,
			strings.Join(d.history[max(len(d.history)-historyShown, 0):], "\n"))
	}
	return ours
}

func (d *duel) do(args ...string) reply {
	ours, theirs := d.send(args)
	return d.compare(args, ours, theirs)
}

func (d *duel) command() []string {
	for {
		if args := d.gen.command(); isComparable(args) {
			return args
		}
	}
}

func (d *duel) step() {
	switch args := d.command(); {
	case d.gen.IntN(40) == 0:
		d.transaction()
	case d.gen.IntN(300) == 0:
		inspect(d.do)
	case d.gen.IntN(1500) == 0:
		d.do(pick(d.gen, "FLUSHDB", "FLUSHALL"))
	case strings.EqualFold(args[0], "SPOP"):
		d.pop(args)
	default:
		d.do(args...)
	}
}

// pop makes the sets alike again by removing from both what either drew.
func (d *duel) pop(args []string) {
	ours, theirs := d.send(args)
	drawn := slices.Concat(ours.items, theirs.items)
	if ours.kind == '$' && ours.text != nullLength {
		drawn = []reply{ours, theirs}
	}
	for _, member := range drawn {
		d.send([]string{"SREM", args[1], member.text})
	}
	d.compare(args, ours, theirs)
}

func (d *duel) transaction() {
	if d.gen.IntN(3) == 0 {
		// Which writes that change nothing break a watch is unspecified, so this one changes.
		d.do("WATCH", "watched", "untouched")
		d.do(pick(d.gen, []string{"RPUSH", "watched", "x"}, []string{"RPOP", "watched"}, []string{"LLEN", "watched"}, []string{"UNWATCH"})...)
	}
	d.do("MULTI")
	var queued [][]string
	for range d.gen.IntN(6) {
		if args := d.command(); !strings.EqualFold(args[0], "SPOP") && !d.do(args...).failed() {
			queued = append(queued, args)
		}
	}
	end := []string{pick(d.gen, "EXEC", "EXEC", "EXEC", "EXEC", "DISCARD")}
	ours, theirs := d.send(end)
	if len(ours.items) != len(queued) || len(theirs.items) != len(queued) || len(queued) == 0 {
		d.compare(end, ours, theirs)
		return
	}
	for i, args := range queued {
		d.compare(args, ours.items[i], theirs.items[i])
	}
}

func TestAgainstValkey(t *testing.T) {
	valkey, families := startValkey(t), readFamilies(t, "redis.txt")
	eachSeed(t, func(t *testing.T, seed uint64, protocol int) {
		cfg := node.Config{Dir: t.TempDir()}
		addr, stop := startPenstock(t, cfg)
		d := &duel{t: t, ours: dial(t, addr, protocol), theirs: dial(t, valkey, protocol), gen: newGenerator(seed, families)}
		d.do("FLUSHALL")
		for range 2 {
			for range stepsPerSeed / 2 {
				d.step()
			}
			stop()
			addr, stop = startPenstock(t, cfg)
			d.ours = dial(t, addr, protocol)
			inspect(d.do)
		}
	})
}

// TestRestart needs no Valkey, so it adds Penstock's own commands and short TTLs,
// and on its own clock it can ask for every time and order to come back exactly.
func TestRestart(t *testing.T) {
	families := readFamilies(t, "redis.txt", "penstock.txt", "penstock.txt", "penstock.txt")
	eachSeed(t, func(t *testing.T, seed uint64, protocol int) {
		var now atomic.Int64
		now.Store(1_800_000_000_000)
		cfg := node.Config{Dir: t.TempDir(), Clock: func() time.Time { return time.UnixMilli(now.Load()) }}
		addr, stop := startPenstock(t, cfg)
		c, gen := dial(t, addr, protocol), newGenerator(seed, families)
		for round := range 4 {
			for range stepsPerSeed / 8 {
				now.Add(1)
				runWithoutWaiting(c, gen.command())
			}
			before := state(c)
			stop()
			addr, stop = startPenstock(t, cfg)
			c = dial(t, addr, protocol)
			if diff := testkit.Diff(before, state(c)); diff != "" {
				t.Fatalf("restart %d:\n%s", round, diff)
			}
		}
	})
}

// runWithoutWaiting puts a command that might block in a transaction, where it cannot.
func runWithoutWaiting(c *client, args []string) {
	if name := strings.ToUpper(args[0]); name[0] == 'B' || strings.HasPrefix(name, "XREAD") {
		c.do("MULTI")
		defer c.do("EXEC")
	}
	c.do(args...)
}

func state(c *client) (lines []string) {
	inspect(func(args ...string) reply {
		r := c.do(args...)
		if args[0] == "KEYS" {
			sortItems(r)
		}
		lines = append(lines, fmt.Sprintf("%q: %v", args, r))
		return r
	})
	return lines
}
