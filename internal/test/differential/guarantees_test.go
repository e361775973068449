package differential

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// Cursors differ between servers, so scans are held to their guarantee instead.
func TestScansReturnWhatStays(t *testing.T) {
	addr, _ := startPenstock(t, node.Config{})
	c := dial(t, addr, 2)
	const size = 400
	for _, kind := range []struct {
		scan, remove string
		add          func(key, name string) reply
	}{
		{"HSCAN", "HDEL", func(key, name string) reply { return c.do("HSET", key, name, "0") }},
		{"SSCAN", "SREM", func(key, name string) reply { return c.do("SADD", key, name) }},
		{"ZSCAN", "ZREM", func(key, name string) reply { return c.do("ZADD", key, "0", name) }},
	} {
		key, missed := kind.scan, make(map[string]bool)
		for i := range size {
			kind.add(key, "stays"+strconv.Itoa(i))
			kind.add(key, "goes"+strconv.Itoa(i))
			missed["stays"+strconv.Itoa(i)] = true
		}
		pages := 0
		for cursor := "0"; (pages == 0 || cursor != "0") && pages < size; pages++ {
			page := c.do(kind.scan, key, cursor, "MATCH", "stays*", "COUNT", "7")
			cursor = page.items[0].text
			for _, name := range page.items[1].items {
				delete(missed, name.text)
			}
			c.do(kind.remove, key, "goes"+strconv.Itoa(3*pages), "goes"+strconv.Itoa(3*pages+1))
			kind.add(key, "new"+strconv.Itoa(pages))
		}
		if len(missed) > 0 || pages < 10 || pages == size {
			t.Errorf("%s took %d pages and missed %v", kind.scan, pages, missed)
		}
	}
}

func TestKilledServerKeepsWhatItAcknowledged(t *testing.T) {
	server := testkit.Serve(t)
	c, gen := dial(t, server.RESP, 2), newGenerator(*first, readFamilies(t, "redis.txt"))
	for range stepsPerSeed / 2 {
		if args := gen.command(); isComparable(args) {
			c.do(args...)
		}
	}
	// The real clock is read afresh at each start, so times may shift a little.
	timeless := func(c *client) (lines []string) {
		inspect(func(args ...string) reply {
			r := normalize(args, c.do(args...))
			if args[0] == "PEXPIRETIME" {
				r.text = fmt.Sprint(r.text != "-1")
			}
			lines = append(lines, fmt.Sprintf("%q: %v", args, r))
			return r
		})
		return lines
	}
	before := timeless(c)
	server.Restart()
	if diff := testkit.Diff(before, timeless(dial(t, server.RESP, 2))); diff != "" || len(before) < 20 {
		t.Errorf("%d lines of state:\n%s", len(before), diff)
	}
}

func TestFullStoreRefusesOnlyGrowth(t *testing.T) {
	addr, _ := startPenstock(t, node.Config{MaxMemory: 4 << 20})
	c := dial(t, addr, 2)
	run := func(line string) reply { return c.do(strings.Fields(line)...) }
	full := func(r reply) bool { return strings.HasPrefix(r.text, "OOM") }
	for line := range strings.SplitSeq("HSET h a 1 b 2, RPUSH l a b, SADD s a b, ZADD z 1 a 2 b, XADD x 1 f v, XGROUP CREATE x g 0", ",") {
		run(line)
	}
	for i := 0; !full(c.do("RPUSH", "ballast", strings.Repeat("x", 100<<10))); i++ {
		if i == 100 {
			t.Fatal("the store does not fill up")
		}
	}

	before := state(c)
	for line := range strings.SplitSeq("HSET h c 1, HINCRBY h c 1, LPUSH l c, LMOVE l new LEFT LEFT, SADD s c, SMOVE s new a, "+
		"SUNIONSTORE h s, ZADD z 3 c, ZRANGESTORE h z 0 -1, ZMOVEDUE z l 9, XADD x 2 f v, XGROUP CREATE x new 0", ",") {
		if r := run(line); !full(r) {
			t.Errorf("%s: %v, want OOM", line, r)
		}
	}
	if !slices.Equal(before, state(c)) {
		t.Error("a refused command changed something")
	}
	for line := range strings.SplitSeq("HDEL h a, LPOP l, SPOP s, ZPOPBYSCORE z 9, XREADGROUP GROUP g c STREAMS x >, "+
		"XAUTOCLAIM x g d 0 -, XACK x g 1, XDEL x 1, LTRIM ballast 1 0, HSET h c 1", ",") {
		if r := run(line); r.failed() {
			t.Errorf("%s: %v", line, r)
		}
	}
}

func TestPopWithTooLongAReplyLosesNothing(t *testing.T) {
	addr, _ := startPenstock(t, node.Config{})
	c, item := dial(t, addr, 2), strings.Repeat("x", 13<<20)
	for range 5 {
		c.do("RPUSH", "l", item)
	}
	if r, left := c.do("LPOP", "l", "5"), c.do("LLEN", "l"); !r.failed() || left.text != "5" {
		t.Errorf("LPOP gave %c and left %v, want an error and all 5", r.kind, left)
	}
}
