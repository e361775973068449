package hazards

import (
	"fmt"
	"strings"
	"testing"
)

// steps is how many operations each writer makes.
const steps = 8

// A writer changes keys of its own by one atomic operation after another.
// Whatever befalls the disk, they must read as after a whole number of steps.
type writer struct {
	name string
	step func(n int) string // the commands of step n, from 1
	read func(c client) string

	// lazy reports whether step n is acknowledged before it is on disk.
	lazy func(n int) bool
}

func never(int) bool  { return false }
func always(int) bool { return true }
func odd(n int) bool  { return n%2 == 1 }

// each takes turns among commands. In them, # is the number of the round.
func each(commands ...string) func(int) string {
	return func(n int) string {
		return strings.ReplaceAll(commands[(n-1)%len(commands)], "#", fmt.Sprint((n-1)/len(commands)+1))
	}
}

// reading joins the replies to commands. One with a # is sent for every round.
func reading(commands ...string) func(client) string {
	return func(c client) string {
		var replies []string
		for _, command := range commands {
			for n := 1; n == 1 || n <= steps/2 && strings.Contains(command, "#"); n++ {
				replies = append(replies, c.do("%s", each(command)(n)))
			}
		}
		return strings.Join(replies, " ")
	}
}

const moveScript = `redis.call('INCRBY','from',5);redis.call('TRANSFER','from','to',3);` +
	`redis.call('SET','draft',ARGV[1]);redis.call('RENAME','draft','final');redis.call('LPUSH','moves',ARGV[1])`

func writers() []writer {
	return []writer{
		{
			"records", each("IDEM order:# BEGIN f owner 60000", "IDEM order:# COMPLETE f owner answer-#"),
			reading("IDEM order:# BEGIN f other 60000"), never,
		},
		{"leases", each("SEMAPHORE pool 100 60000"), freePlaces, never},
		{"durable policy", each("POLICY.CHECK durable TENANT acme COST #"), reading("POLICY.USAGE durable TENANT acme"), never},
		{"lazy policy", each("POLICY.CHECK lazy TENANT acme COST #"), reading("POLICY.USAGE lazy TENANT acme"), always},
		{"counter", each("LIMIT logins 100 60000"), reading("LIMIT logins 100 60000"), always},
		{"cache", each("FILLPUT page:# html 60000 TAG pages", "INVALIDATE TAG pages"), reading("GET page:#"), odd},
		{
			"transaction",
			each("MULTI | APPEND text # | RPUSH list # | HINCRBY hash n # | SADD set # | ZINCRBY zset 1 m | XADD stream #-0 n # | EXEC"),
			reading("GET text", "LRANGE list 0 -1", "HGETALL hash", "SCARD set", "ZSCORE zset m", "XRANGE stream - +"), never,
		},
		{"script", each("EVAL " + moveScript + " 0 #"), reading("MGET from to draft final", "LRANGE moves 0 -1"), never},
		{"jobs", each("JOB.ADD mail letter-#", "JOB.FETCH mail worker"), reading("JOB.DEPTH mail"), never},
		{
			"catalog", each(`PUT /v1/admin/tenants/t# {"blocked": true}`, `PUT /v1/admin/tenants/t# {"exempt": true}`),
			reading("GET /v1/admin/tenants/t#"), never,
		},
	}
}

func freePlaces(c client) string {
	for places := 1; places <= steps; places++ {
		if c.do("SEMAPHORE pool %d 60000", places) != "nil" {
			return fmt.Sprint(places-1, " holders")
		}
	}
	return fmt.Sprint(steps, " holders")
}

// An outcome is what a reply says of a write.
type outcome int

const (
	acknowledged outcome = iota
	turnedAway           // nothing changed
	inDoubt
)

func outcomeOf(reply string) outcome {
	switch {
	case strings.Contains(reply, "-UNAVAILABLE") || strings.Contains(reply, "store-unavailable"):
		return inDoubt
	case strings.Contains(reply, "OOM") || strings.Contains(reply, "store-full"):
		return turnedAway
	}
	return acknowledged
}

// write makes these steps of every writer.
func write(c client, from, to int) {
	for _, w := range writers() {
		for n := from; n <= to; n++ {
			if reply := c.do("%s", w.step(n)); outcomeOf(reply) != acknowledged || strings.HasPrefix(reply, "-") {
				c.t.Errorf("%s, step %d: %s", w.name, n, reply)
			}
		}
	}
}

// A state is what each writer reads.
type state []string

// readAll may write, so it is the last thing to do with a server.
func readAll(c client) (s state) {
	for _, w := range writers() {
		s = append(s, w.read(c))
	}
	return s
}

// statesInMemory returns the state after each number of steps, from a node that
// has no disk to go wrong.
func statesInMemory(t *testing.T) (states []state) {
	for n := range steps + 1 {
		s := start(t, config(nil, new(clocks)))
		write(s.client, 1, n)
		states = append(states, readAll(s.client))
		for i, w := range writers() {
			if n > 0 && states[n][i] == states[n-1][i] {
				t.Fatalf("step %d of %s cannot be told from the one before: %s", n, w.name, states[n][i])
			}
		}
	}
	return states
}
