package valkeystore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/valkey-io/valkey-go"
)

const slotCount = 16384

// A server is a primary. Under Sentinel the driver moves it to each new one.
type server struct {
	addr   string
	option valkey.ClientOption

	mu      sync.Mutex
	client  valkey.Client // nil until it has been reached
	retired atomic.Bool
	silent  atomic.Bool // it has failed to answer since the last survey that it passed

	// From the latest survey.
	replicas  atomic.Int32          // ifAny before the first
	forgetful atomic.Pointer[error] // what is wrong with its settings
	room      room
}

func (srv *server) connect() (valkey.Client, error) {
	srv.mu.Lock()
	client := srv.client
	srv.mu.Unlock()
	if client != nil {
		return client, nil
	}
	client, err := valkey.NewClient(srv.option)
	if err != nil {
		if client != nil {
			client.Close()
		}
		return nil, err
	}
	srv.mu.Lock()
	defer srv.mu.Unlock()
	if srv.client != nil || srv.retired.Load() {
		client.Close()
	}
	srv.client = cmp.Or(srv.client, client)
	return srv.client, nil
}

// do runs one command.
func (srv *server) do(ctx context.Context, words ...string) valkey.ValkeyResult {
	client, err := srv.connect()
	if err != nil {
		return valkey.NewErrorResult(err)
	}
	return client.Do(ctx, client.B().Arbitrary(words...).Build())
}

func (srv *server) retire() {
	srv.mu.Lock()
	srv.retired.Store(true)
	client := srv.client
	srv.mu.Unlock()
	if client != nil {
		client.Close()
	}
}

// A topology knows which primary has which keys.
type topology struct {
	option  valkey.ClientOption
	cluster bool
	layout  atomic.Pointer[layout]

	mu      sync.Mutex
	servers map[string]*server
	members []string // of the cluster, replicas too; the one that answered last is first
}

type layout struct {
	primaries []*server // by their first slot
	bySlot    []*server
}

func (t *topology) slotOf(name string) uint16 {
	if !t.cluster {
		return 0
	}
	routed := valkey.Completed{}.SetSlot(name)
	return routed.Slot() % slotCount
}

func (t *topology) primaryOf(slot uint16) *server { return t.layout.Load().bySlot[slot] }

func (t *topology) primaries() []*server { return t.layout.Load().primaries }

func (t *topology) server(addr string) *server {
	t.mu.Lock()
	defer t.mu.Unlock()
	srv := t.servers[addr]
	if srv == nil {
		srv = &server{addr: addr, option: t.option}
		if t.option.Sentinel.MasterSet == "" {
			srv.option.InitAddress = []string{addr}
		}
		srv.replicas.Store(ifAny)
		t.servers[addr] = srv
	}
	return srv
}

// redirected returns the server at an address that from gave, where no host
// means its own.
func (t *topology) redirected(addr string, from *server) *server {
	return t.server(resolve(addr, from))
}

func resolve(addr string, from *server) string {
	if strings.HasPrefix(addr, ":") {
		host, port, _ := net.SplitHostPort(from.addr)
		return net.JoinHostPort(host, cmp.Or(addr[1:], port))
	}
	return addr
}

// discover finds out what kind of deployment the first address that answers is.
func (t *topology) discover(ctx context.Context) error {
	t.servers, t.members = map[string]*server{}, slices.Clone(t.option.InitAddress)
	var failures error
	for _, addr := range t.option.InitAddress {
		srv := t.server(addr)
		text, err := srv.do(ctx, "INFO").ToString()
		info := parseInfo(text)
		switch {
		case err != nil && t.option.Sentinel.MasterSet != "": // the driver has tried them all
			return err
		case err != nil:
			failures = errors.Join(failures, err)
			continue
		case cmp.Or(info["server_mode"], info["redis_mode"]) == "sentinel":
			return errors.New("this is a Sentinel: name its primary with the parameter master_set")
		case info["cluster_enabled"] == "1":
			t.cluster = true
			return t.refresh(ctx)
		case len(t.option.InitAddress) > 1 && t.option.Sentinel.MasterSet == "":
			return errors.New("several addresses need a cluster, or Sentinel and the parameter master_set")
		}
		t.layout.Store(&layout{primaries: []*server{srv}, bySlot: []*server{srv}})
		return nil
	}
	return failures
}

// refresh asks a member of the cluster for its layout. One that fails is asked last next time.
func (t *topology) refresh(ctx context.Context) (err error) {
	for range len(t.members) {
		srv := t.server(t.members[0])
		var ranges []valkey.ValkeyMessage
		if ranges, err = srv.do(ctx, "CLUSTER", "SLOTS").ToArray(); err == nil {
			if err = t.adopt(ranges, srv); err == nil {
				return nil
			}
		}
		if t.members = append(t.members[1:], t.members[0]); ctx.Err() != nil {
			break
		}
	}
	return err
}

// adopt takes the reply of CLUSTER SLOTS: for each range its first and last
// slot, its primary and its replicas.
func (t *topology) adopt(ranges []valkey.ValkeyMessage, from *server) error {
	next := &layout{bySlot: make([]*server, slotCount)}
	members := slices.Clone(t.option.InitAddress)
	for _, r := range ranges {
		fields, _ := r.ToArray()
		if len(fields) < 3 {
			return errors.New("malformed reply to CLUSTER SLOTS")
		}
		for _, member := range fields[2:] {
			members = append(members, addressOf(member, from))
		}
		first, _ := fields[0].AsInt64()
		last, _ := fields[1].AsInt64()
		primary := t.server(addressOf(fields[2], from))
		for slot := max(first, 0); slot <= min(last, slotCount-1); slot++ {
			next.bySlot[slot] = primary
		}
	}
	for slot, primary := range next.bySlot {
		if primary == nil {
			return fmt.Errorf("no primary serves slot %d", slot)
		}
		if !slices.Contains(next.primaries, primary) {
			next.primaries = append(next.primaries, primary)
		}
	}
	slices.Sort(members)
	members = slices.DeleteFunc(slices.Compact(members), func(addr string) bool { return addr == from.addr })
	previous := t.members
	t.members = append([]string{from.addr}, members...)
	t.layout.Store(next)
	t.prune(previous, next)
	return nil
}

// prune lets go of servers that have left the cluster, and forgets what was
// known of those that are no longer primaries.
func (t *topology) prune(previous []string, current *layout) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for addr, srv := range t.servers {
		if !slices.Contains(current.primaries, srv) {
			srv.replicas.Store(ifAny)
		}
		if slices.Contains(previous, addr) && !slices.Contains(t.members, addr) {
			delete(t.servers, addr)
			go srv.retire() // which may wait for its replies
		}
	}
}

func addressOf(member valkey.ValkeyMessage, from *server) string {
	fields, _ := member.ToArray()
	if len(fields) < 2 {
		return from.addr
	}
	host, _ := fields[0].ToString()
	port, _ := fields[1].AsInt64()
	return resolve(net.JoinHostPort(host, strconv.FormatInt(port, 10)), from)
}

func (t *topology) close() {
	t.mu.Lock()
	servers := slices.Collect(maps.Values(t.servers))
	t.mu.Unlock()
	for _, srv := range servers {
		srv.retire()
	}
}
