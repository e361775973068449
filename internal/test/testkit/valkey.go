package testkit

import (
	"net"
	"os/exec"
	"strconv"
	"strings"
	"testing"
)

// A Valkey is a running valkey-server with an append-only file.
type Valkey struct {
	*Process

	Addr string // host:port
	URL  string

	args []string
	bus  string // its port, in a cluster
}

// StartValkey starts a server on a free port, with args as further options, and
// waits until it listens.
func StartValkey(t testing.TB, args ...string) *Valkey {
	t.Helper()
	v := &Valkey{Addr: FreeAddr(t)}
	v.URL = "valkey://" + v.Addr
	host, port, _ := net.SplitHostPort(v.Addr)
	v.args = append([]string{
		"--bind", host, "--port", port, "--dir", t.TempDir(), "--repl-diskless-sync-delay", "0",
		"--save", "", "--appendonly", "yes", "--appendfsync", "no",
	}, args...)
	v.start(t)
	return v
}

// Restart starts the server again on the same port. If it is still running, it
// is killed first.
func (v *Valkey) Restart() {
	v.t.Helper()
	v.Kill()
	v.start(v.t)
}

func (v *Valkey) start(t testing.TB) {
	t.Helper()
	v.Process = Start(t, exec.Command(Need(t, "valkey-server"), v.args...))
	Eventually(t, "Valkey to start", func() bool { return v.hasExited() || strings.Contains(v.Output(), "Ready to accept") })
	if v.hasExited() {
		t.Fatal("Valkey did not start")
	}
}

// Do runs a command with redis-cli and returns what that prints.
func (v *Valkey) Do(words ...string) string {
	v.t.Helper()
	out, err := exec.Command(Need(v.t, "redis-cli"), append([]string{"-u", "redis://" + v.Addr}, words...)...).CombinedOutput()
	if err != nil {
		v.t.Fatalf("%v: %v: %s", words, err, out)
	}
	return strings.TrimSpace(string(out))
}

// AddReplica starts a replica of a server that is not in a cluster, and waits
// until it is in step.
func (v *Valkey) AddReplica() *Valkey {
	v.t.Helper()
	host, port, _ := net.SplitHostPort(v.Addr)
	return v.await(StartValkey(v.t, "--replicaof", host, port))
}

// AddClusterReplica is AddReplica for a primary of a cluster.
func (v *Valkey) AddClusterReplica(args ...string) *Valkey {
	v.t.Helper()
	replica, id := startMember(v.t, args), v.Do("CLUSTER", "MYID")
	replica.meet(v)
	Eventually(v.t, "the primary to be known", func() bool { return replica.Do("CLUSTER", "REPLICATE", id) == "OK" })
	return v.await(replica)
}

// RelayReplication makes later replicas of a cluster's primary reach it through
// the relay that it returns. Clients go on as before.
func (v *Valkey) RelayReplication() *Relay {
	v.t.Helper()
	relay := NewRelay(v.t, v.Addr)
	_, own, _ := net.SplitHostPort(v.Addr)
	_, relayed, _ := net.SplitHostPort(relay.Addr)
	if answer := v.Do("CONFIG", "SET", "cluster-announce-client-port", own, "cluster-announce-port", relayed); answer != "OK" {
		v.t.Fatalf("this needs Valkey 9: %s", answer)
	}
	return relay
}

// AwaitReplicated waits until replica has every write that v has now.
func (v *Valkey) AwaitReplicated(replica *Valkey) {
	v.t.Helper()
	goal := v.offset()
	Eventually(v.t, "the replica to catch up", func() bool { return replica.offset() >= goal })
}

func (v *Valkey) offset() int {
	_, rest, _ := strings.Cut(v.Do("INFO", "replication"), "master_repl_offset:")
	digits, _, _ := strings.Cut(rest, "\r")
	offset, err := strconv.Atoi(digits)
	if err != nil {
		v.t.Fatal(err)
	}
	return offset
}

func (v *Valkey) await(replica *Valkey) *Valkey {
	v.t.Helper()
	_, port, _ := net.SplitHostPort(replica.Addr)
	Eventually(v.t, "the replica", func() bool {
		return strings.Contains(v.Do("INFO", "replication"), "port="+port+",state=online")
	})
	return replica
}

// StartValkeyCluster starts a cluster of primaries with equal shares of the
// slots, and waits until all of them serve.
func StartValkeyCluster(t testing.TB, primaries int, args ...string) []*Valkey {
	t.Helper()
	const slots = 16384
	var members []*Valkey
	for i := range primaries {
		v := startMember(t, args)
		v.Do("CLUSTER", "SET-CONFIG-EPOCH", strconv.Itoa(i+1))
		v.Do("CLUSTER", "ADDSLOTSRANGE", strconv.Itoa(slots*i/primaries), strconv.Itoa(slots*(i+1)/primaries-1))
		for _, earlier := range members {
			earlier.meet(v)
		}
		members = append(members, v)
	}
	for _, v := range members {
		Eventually(t, "the cluster", func() bool { return strings.Contains(v.Do("CLUSTER", "INFO"), "cluster_state:ok") })
	}
	return members
}

func startMember(t testing.TB, args []string) *Valkey {
	t.Helper()
	_, bus, _ := net.SplitHostPort(FreeAddr(t))
	v := StartValkey(t, append([]string{"--cluster-enabled", "yes", "--cluster-port", bus}, args...)...)
	v.bus = bus
	return v
}

func (v *Valkey) meet(other *Valkey) {
	host, port, _ := net.SplitHostPort(other.Addr)
	v.Do("CLUSTER", "MEET", host, port, other.bus)
}
