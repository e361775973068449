package scenario

import (
	"testing"

	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

const unavailable = string(problem.Unavailable)

// A Starter starts a probe, as [StartProbe] does.
type Starter func(t *testing.T, server string, origin *Origin) *Instance

// Faults kills, pauses and cuts off a probe or its server in the middle of
// requests. Each case has its own server and three probes, of which
// startVictim makes the one that suffers. The others are the Go probe.
func Faults(t *testing.T, startVictim Starter) {
	for name, tc := range map[string]struct {
		run   func(*testing.T, *cluster, fault)
		fault fault
	}{
		"instance killed":  {instanceFails, fault{strike: func(c *cluster) { c.probe.Kill() }}},
		"instance paused":  {instanceFails, fault{func(c *cluster) { c.probe.Pause() }, func(c *cluster) { c.probe.Resume() }}},
		"instance cut off": {instanceFails, fault{func(c *cluster) { c.relay.Cut() }, func(c *cluster) { c.relay.Restore() }}},
		"server killed":    {serverFails, fault{func(c *cluster) { c.server.Kill() }, func(c *cluster) { c.server.Restart() }}},
		"server paused":    {serverFails, fault{func(c *cluster) { c.server.Pause() }, func(c *cluster) { c.server.Resume() }}},
		"reply lost":       {replyIsLost, fault{strike: func(c *cluster) { c.relay.LoseReply() }}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tc.run(t, newCluster(t, startVictim), tc.fault)
		})
	}
}

// A cluster is three probes and their server. The first probe, the victim,
// reaches the server through a relay.
type cluster struct {
	origin *Origin
	server *testkit.Server
	relay  *testkit.Relay
	probe  *Instance

	all, victim, others fleet
}

func newCluster(t *testing.T, startVictim Starter) *cluster {
	c := &cluster{origin: NewOrigin(t), server: testkit.Serve(t)}
	c.relay = testkit.NewRelay(t, c.server.RESP)
	c.probe = startVictim(t, c.relay.Addr, c.origin)
	urls := []string{c.probe.URL, StartProbe(t, c.server.RESP, c.origin).URL, StartProbe(t, c.server.RESP, c.origin).URL}
	c.all, c.victim, c.others = newFleet(t, urls...), newFleet(t, urls[0]), newFleet(t, urls[1:]...)
	return c
}

// A fault befalls a cluster. Unless heal is nil, it can be undone.
type fault struct{ strike, heal func(*cluster) }

func instanceFails(t *testing.T, c *cluster, f fault) {
	held := c.origin.page(t, "/idem/hold", holding(1))
	retried := c.origin.page(t, "/idem/retry", holding(1))
	cached := c.origin.page(t, sharedCache, holding(1))
	permits := c.origin.page(t, "/limit/flight", holding(2))
	quota := c.origin.page(t, "/limit/exact")

	c.victim.start(40, quota.metered())().are(map[string]int{"200": 40})
	heldRun, retriedRun := c.victim.start(1, held.keyed()), c.victim.start(1, retried.keyed())
	fill := c.victim.start(1, get(cached.path))
	c.victim.start(2, permits.metered())
	for p, runs := range map[*page]int64{held: 1, retried: 1, cached: 1, permits: 2} {
		p.awaitRuns(runs)
	}
	waiters := c.others.start(40, get(cached.path))

	f.strike(c)
	waiters().say("v2")
	c.others.sendWhile(held.keyed(), inProgress).is(outcomeUnknown)
	c.others.sendWhile(retried.keyed(), inProgress).says("v2", "X-Attempt", "2")
	c.others.sendWhile(permits.metered(), limitExceeded).says("v3")
	c.others.start(100, quota.metered())().are(map[string]int{"200": 60, limitExceeded: 40})

	if f.heal != nil {
		f.heal(c)
		for _, p := range []*page{held, retried, cached} {
			p.release()
		}
		heldRun()
		retriedRun()
		fill()
		// The owner that nobody replaced settles its key. The others are fenced out.
		c.others.sendWhile(held.keyed(), outcomeUnknown, inProgress).says("v1", replayed, "true")
		c.victim.sendWhile(retried.keyed(), unavailable).says("v2", replayed, "true")
		c.others.send(get(cached.path)).says("v2")
	}
	held.ran(1)
	retried.ran(2)
	cached.ran(2)
}

func serverFails(t *testing.T, c *cluster, f fault) {
	finished := c.origin.page(t, "/idem/hold")
	running := c.origin.page(t, "/idem/hold", holding(1))
	refused := c.origin.page(t, "/idem/hold")
	c.all.send(finished.keyed()).says("v1")
	run := c.all.start(1, running.keyed())
	running.awaitRuns(1)

	f.strike(c)
	running.release() // its answer cannot be saved yet
	refusals := c.all.start(3, refused.keyed())
	duringOutage(t, c)
	refusals().are(map[string]int{unavailable: 3})
	refused.ran(0)

	f.heal(c)
	for _, url := range c.all.urls {
		one := newFleet(t, url)
		one.sendWhile(finished.keyed(), unavailable).says("v1", replayed, "true")
		one.sendWhile(running.keyed(), unavailable, inProgress, outcomeUnknown).says("v1", replayed, "true")
		one.sendWhile(refused.keyed(), unavailable, inProgress, outcomeUnknown).says("v1")
	}
	run()
	running.ran(1)
	quotaIsExact(t, c.all, c.origin)
	oneLoad(t, c.all, c.origin)
}

// duringOutage checks the limits' three modes, and that pages are still served.
func duringOutage(t *testing.T, c *cluster) {
	limited := func(mode string) func() answers {
		return c.victim.start(8, c.origin.page(t, "/limit/"+mode).metered())
	}
	allow, local, deny := limited("allow"), limited("local"), limited("deny")
	c.all.start(30, get(c.origin.page(t, sharedCache).path))().are(map[string]int{"200": 30})
	allow().are(map[string]int{"200": 8})
	local().are(map[string]int{"200": 5, limitExceeded: 3})
	deny().are(map[string]int{unavailable: 8})
}

func replyIsLost(t *testing.T, c *cluster, f fault) {
	warm, p := c.origin.page(t, "/idem/hold"), c.origin.page(t, "/idem/hold")
	c.victim.send(warm.keyed()).says("v1")
	f.strike(c)
	c.victim.sendWhile(p.keyed(), unavailable, inProgress).says("v1")
	p.ran(1)
}
