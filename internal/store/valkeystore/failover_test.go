package valkeystore_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// A traffic claims new keys without pause, and remembers what was granted.
type traffic struct {
	t       *testing.T
	granted sync.Map // of core.Token, by key
	count   atomic.Int64
	failed  atomic.Int64
	stop    func()
}

func startTraffic(t *testing.T, store core.Replays, keyPrefix string) *traffic {
	tr := &traffic{t: t}
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	tr.stop = func() {
		cancel()
		wg.Wait()
	}
	t.Cleanup(tr.stop)
	for worker := range 4 {
		wg.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				key := fmt.Sprintf("%s%d-%d", keyPrefix, worker, i)
				claim, err := store.Begin(context.Background(), key, core.Request{Fingerprint: "f", Lock: time.Hour, ClaimID: key})
				switch {
				case claim.State == core.Acquired:
					tr.granted.Store(key, claim.Token)
					tr.count.Add(1)
				case errors.Is(err, core.ErrUnavailable):
					tr.failed.Add(1)
				default:
					t.Errorf("claim of %s: %+v, %v", key, claim, err)
				}
				time.Sleep(2 * time.Millisecond) // leaves the processor to the servers
			}
		})
	}
	tr.awaitMore()
	return tr
}

func (tr *traffic) awaitMore() {
	goal := tr.count.Load() + 30
	testkit.Eventually(tr.t, "more claims", func() bool { return tr.count.Load() >= goal })
}

// verify ends the traffic and checks that every claim that was granted still holds.
func (tr *traffic) verify(store core.Replays) {
	tr.awaitMore()
	tr.stop()
	for key, token := range tr.granted.Range {
		if err := store.Renew(tr.t.Context(), key.(string), token.(core.Token)); err != nil {
			tr.t.Fatalf("the claim of %s: %v", key, err)
		}
	}
}

func hostPort(v *testkit.Valkey) (host, port string) {
	host, port, _ = net.SplitHostPort(v.Addr)
	return host, port
}

func TestClusterOutlivesRestartsAReshardAndAPrimary(t *testing.T) {
	t.Parallel()
	options := []string{"--cluster-node-timeout", "2000"}
	primaries := testkit.StartValkeyCluster(t, 3, options...)
	var replicas []*testkit.Valkey
	for _, primary := range primaries {
		replicas = append(replicas, primary.AddClusterReplica(options...))
	}
	for _, v := range primaries { // only a replica that they know gets their votes
		testkit.Eventually(t, "the news to spread", func() bool { return strings.Count(v.Do("CLUSTER", "NODES"), "slave ") == 3 })
	}
	url := private(primaries[0])
	nodes := []*testkit.Server{testkit.Serve(t, "--backend", url), testkit.Serve(t, "--backend", url), testkit.Serve(t, "--backend", url)}
	m := dial(t, nodes...)
	restartOneByOne(t, nodes, m)

	moving := startTraffic(t, m, "{b}") // in the first primary
	moveSlot(primaries[0].Do("CLUSTER", "KEYSLOT", "b"), primaries[0], primaries[1], func() {
		// Valkey may hold a call on several keys back until the move ends, so the
		// move must not wait for the traffic without bound.
		goal, end := moving.count.Load()+30, time.Now().Add(2*time.Second)
		testkit.Eventually(t, "traffic during the move", func() bool { return moving.count.Load() >= goal || time.Now().After(end) })
		t.Logf("%d claims were granted in mid-move", moving.count.Load()-goal+30)
	})
	moving.verify(m)
	equal(t, "the failures during the move", moving.failed.Load(), 0)

	spread := startTraffic(t, m, "")
	primaries[0].Kill()
	testkit.Eventually(t, "the promotion", func() bool { return strings.HasPrefix(replicas[0].Do("ROLE"), "master") })
	testkit.Eventually(t, "the node to follow", func() bool {
		_, err := m.Begin(t.Context(), "{f}", request) // in the first primary too
		return err == nil
	})
	spread.verify(m)
}

// restartOneByOne adds charges to the traffic, since a client may not just repeat those.
func restartOneByOne(t *testing.T, nodes []*testkit.Server, client *penstock.Client) {
	subject := core.Subject{Policy: "p", Tenant: "t", Limits: plan("p", 1e9).Limits}
	ctx, stop := context.WithCancel(t.Context())
	var charges atomic.Int64
	var charging sync.WaitGroup
	defer charging.Wait()
	defer stop()
	for range 8 {
		charging.Go(func() {
			for ; ctx.Err() == nil; charges.Add(1) {
				if _, err := client.Check(t.Context(), subject, core.Charge{}); err != nil {
					t.Errorf("a charge: %v", err)
				}
			}
		})
	}
	tr := startTraffic(t, client, "restart-")
	for _, n := range nodes {
		n.Stop()
		tr.awaitMore()
		n.Restart()
	}
	stop()
	charging.Wait()
	tr.verify(client)
	equal(t, "the number of failed claims", tr.failed.Load(), 0)
	equal(t, "what was charged", must(client.Usage(t.Context(), subject))(t).Limits[0].Used, charges.Load())
}

// moveSlot moves a slot as resharding tools do, and calls between at each stage.
func moveSlot(slot string, from, to *testkit.Valkey, between func()) {
	fromID, toID := from.Do("CLUSTER", "MYID"), to.Do("CLUSTER", "MYID")
	to.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", fromID)
	from.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", toID)
	host, port := hostPort(to)
	for {
		keys := strings.Fields(from.Do("CLUSTER", "GETKEYSINSLOT", slot, "1000"))
		if len(keys) == 0 {
			break
		}
		from.Do(append([]string{"MIGRATE", host, port, "", "0", "30000", "KEYS"}, keys...)...)
	}
	between()
	to.Do("CLUSTER", "SETSLOT", slot, "NODE", toID)
	from.Do("CLUSTER", "SETSLOT", slot, "NODE", toID)
}

// A primary dies after the last run of an operation, whose write then reaches only the other.
func TestAPartialWriteIsNotReportedAsNotSent(t *testing.T) {
	t.Parallel()
	primaries := testkit.StartValkeyCluster(t, 3, "--cluster-node-timeout", "600000")
	space := join(t, primaries[0].URL+"?timeout=30s").store.Namespace("n")
	put := func(tx backend.Tx, key []byte) {
		tx.Put(key, backend.Value{Kind: backend.String, Data: key}, backend.Synced)
	}
	for i, c := range []struct {
		kind, doomed string
		lastRun      int
		write        func(backend.Tx, []byte)
	}{{"0", "{c}", 3, put}, {"tag", "{a}", 2, backend.Tx.Invalidate}} {
		names, runs := [][]byte{[]byte(c.doomed), []byte("{b}")}, 0
		declared := names
		if c.kind == "tag" {
			declared = nil
		}
		_, err := space.Update(t.Context(), 0, declared, backend.OpFunc(func(tx backend.Tx) error {
			if runs++; runs == c.lastRun {
				primaries[i+1].Kill()
				for err := error(nil); !errors.Is(err, core.ErrNotSent) && t.Context().Err() == nil; {
					_, err = space.(backend.Scripted).Eval(t.Context(), "return {}", []string{c.doomed}, nil, backend.Synced)
				}
			}
			c.write(tx, names[0])
			c.write(tx, names[1])
			return nil
		}))
		is(t, err, core.ErrUnavailable)
		// On a slow machine the write comes too late for the survivor too. A hold leaves only a header.
		const header = 21
		written := must(strconv.Atoi(primaries[0].Do("STRLEN", "penstock:n:"+c.kind+":{b}")))(t) > header
		t.Logf("%s: written %v, %v", c.kind, written, err)
		equal(t, "the error saying that nothing was sent", errors.Is(err, core.ErrNotSent), !written)
	}
}

func TestSentinelFailsOver(t *testing.T) {
	t.Parallel()
	primary := testkit.StartValkey(t)
	replica := primary.AddReplica()
	host, port := hostPort(primary)
	sentinel := testkit.FreeAddr(t)
	_, sentinelPort, _ := net.SplitHostPort(sentinel)
	config := testkit.WriteFile(t, "sentinel.conf", fmt.Sprintf(
		"bind %[1]s\nport %[3]s\nsentinel monitor main %[1]s %[2]s 1\nsentinel down-after-milliseconds main 2000\nsentinel failover-timeout main 10000\n",
		host, port, sentinelPort))
	process := testkit.Start(t, exec.Command(testkit.Need(t, "valkey-server"), config, "--sentinel"))
	testkit.Eventually(t, "Sentinel to find the replica", func() bool { return strings.Contains(process.Output(), "+slave") })
	refusedWith(t, "valkey://"+sentinel, "master_set")

	addUser(primary)
	addUser(replica)
	m := join(t, "valkey://shop:p%40ss@"+sentinel+"?master_set=main&timeout=30s")
	tr := startTraffic(t, m, "")
	primary.Kill()
	// The promotion closes the replica's connections, so the replica cannot be asked.
	testkit.Eventually(t, "the promotion", func() bool { return strings.Contains(process.Output(), "+promoted-slave") })
	tr.verify(m)
}

func TestClientLeavesANodeThatHasLostValkey(t *testing.T) {
	t.Parallel()
	ctx, v := t.Context(), testkit.StartValkey(t)
	relay := testkit.NewRelay(t, v.Addr)
	first, second := testkit.Serve(t, "--backend", "valkey://"+relay.Addr+"?timeout=30s"), testkit.Serve(t, "--backend", v.URL+"?timeout=30s")
	charging, claiming := dial(t, first, second), dial(t, first, second)
	subject := core.Subject{Policy: "p", Tenant: "t", Limits: plan("p", 100).Limits}
	must(charging.Check(ctx, subject, core.Charge{}))(t)

	relay.Cut()
	_, err := charging.Check(ctx, subject, core.Charge{})
	is(t, err, core.ErrUnavailable)
	equal(t, "the node refusing a ping", strings.HasPrefix(converse(t, first, "PING")[0], "-UNAVAILABLE"), true)
	equal(t, "what remains", must(charging.Check(ctx, subject, core.Charge{}))(t).Remaining, 98)
	equal(t, "a claim, which is safe to repeat", must(claiming.Begin(ctx, "order", request))(t).State, core.Acquired)
	equal(t, "what remains for a new client", must(dial(t, first, second).Check(ctx, subject, core.Charge{}))(t).Remaining, 97)

	relay.Restore()
	testkit.Eventually(t, "the node to recover", func() bool { return converse(t, first, "PING")[0] == "+PONG" })
}

func dial(t *testing.T, nodes ...*testkit.Server) *penstock.Client {
	var addrs []string
	for _, n := range nodes {
		addrs = append(addrs, n.RESP)
	}
	client := must(penstock.Dial(t.Context(), strings.Join(addrs, ","), penstock.WithTimeout(testkit.Timeout)))(t)
	t.Cleanup(func() { testkit.NoError(t, client.Close()) })
	return client
}

func TestTLS(t *testing.T) {
	t.Parallel()
	ca, addr := testkit.NewCA(t), testkit.FreeAddr(t)
	cert, key := ca.Issue("valkey")
	_, port, _ := net.SplitHostPort(addr)
	v := testkit.StartValkey(t, "--tls-port", port, "--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", ca.File)
	refusedWith(t, "valkeys://"+addr, "certificate")
	url := "valkeys://" + addr + "?timeout=30s&tls_ca=" + ca.File
	refusedWith(t, url, "open valkeys://") // Valkey wants a certificate too
	cert, key = ca.Issue("node")
	must(join(t, url+"&tls_cert="+cert+"&tls_key="+key).CheckKey(t.Context(), "k", hourly, 1))(t)
	equal(t, "the number of keys", v.Do("DBSIZE"), "1")
}
