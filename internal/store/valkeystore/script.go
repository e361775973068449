package valkeystore

import (
	"context"
	"crypto/sha1" //nolint:gosec // Valkey names scripts by it
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/timing"
)

// A script is Lua for Valkey to run.
type script struct{ source, digest string }

// newScript returns the script with that source.
func newScript(source string) *script {
	sum := sha1.Sum([]byte(source)) //nolint:gosec // as above
	return &script{source, hex.EncodeToString(sum[:])}
}

// A scriptCall is one run of a script, over at least one key, all in one slot.
// Without a script it reads the keys.
type scriptCall struct {
	script     *script
	keys, args []string
	spelledOut bool // the primary does not know the script
	apart      bool // it keeps off the shared connection

	reply       valkey.ValkeyMessage
	err         error
	unconfirmed bool // it ran, but too few replicas said that they have it
}

func (c *scriptCall) command(b valkey.Builder) valkey.Completed {
	var head []string
	switch {
	case c.script == nil:
		head = []string{"MGET"}
	case c.spelledOut:
		head = []string{"EVAL", c.script.source, strconv.Itoa(len(c.keys))}
	default:
		head = []string{"EVALSHA", c.script.digest, strconv.Itoa(len(c.keys))}
	}
	command := b.Arbitrary(head...).Args(c.keys...).Args(c.args...)
	if c.apart {
		return command.Blocking() // for which the driver takes a connection from its pool
	}
	return command.Build()
}

// replicasFor returns how many replicas must confirm a durable write to srv, or
// ifAny if it has not been surveyed yet.
func (s *Store) replicasFor(srv *server) int {
	if s.replicas != ifAny {
		return s.replicas
	}
	return min(int(srv.replicas.Load()), 1)
}

// replicasToAwait is replicasFor that finds out what is not known. A survey may
// forget it again at any moment.
func (s *Store) replicasToAwait(ctx context.Context, srv *server) (int64, error) {
	for {
		if n := s.replicasFor(srv); n != ifAny {
			return int64(n), nil
		}
		if _, err := s.inspect(ctx, srv); err != nil {
			return 0, err
		}
	}
}

// exchange sends calls to srv in one round trip and fills in their outcomes.
// WAIT counts only what its own connection wrote, which is why redirections are
// followed here and not by the driver.
func (s *Store) exchange(ctx context.Context, srv *server, calls []scriptCall, durable, asking bool) {
	client, err := srv.connect()
	if err == nil && srv.silent.Load() { // or every write of an outage would be in doubt
		err = ping(ctx, client)
	}
	var replicas int64
	if err == nil && durable {
		replicas, err = s.replicasToAwait(ctx, srv)
	}
	if err != nil {
		for i := range calls {
			calls[i].err = fmt.Errorf("%w: %w", core.ErrNotSent, err)
		}
		s.suspect(srv, err)
		return
	}

	commands := make([]valkey.Completed, 0, len(calls)+2)
	if asking { // there is one call
		commands = append(commands, client.B().Asking().Build())
	}
	first := len(commands)
	for i := range calls {
		commands = append(commands, calls[i].command(client.B()))
	}
	if replicas > 0 {
		commands = append(commands, s.waitCommand(client, replicas))
	}
	results := client.DoMulti(ctx, commands...)

	var confirmed int64
	if replicas > 0 {
		confirmed, _ = results[len(results)-1].AsInt64()
	}
	for i := range calls {
		c := &calls[i]
		c.reply, c.err = results[first+i].ToMessage()
		if valkey.IsValkeyNil(c.err) {
			c.err = nil
		}
		c.unconfirmed = confirmed < replicas
		if c.err != nil || c.unconfirmed {
			s.suspect(srv, c.err)
		}
		if dial, ok := errors.AsType[*net.OpError](c.err); ok && dial.Op == "dial" {
			c.err = fmt.Errorf("%w: %w", core.ErrNotSent, c.err)
		}
	}
}

// ping fails unless the server gives some answer.
func ping(ctx context.Context, client valkey.Client) error {
	return client.Do(ctx, client.B().Ping().Build()).NonValkeyError()
}

func (s *Store) waitCommand(client valkey.Client, replicas int64) valkey.Completed {
	return client.B().Wait().Numreplicas(replicas).Timeout(s.timeout.Milliseconds() / 2).Build()
}

// suspect asks for a survey after a call to srv went wrong.
func (s *Store) suspect(srv *server, err error) {
	if _, answered := valkey.IsValkeyErr(err); err != nil && !answered {
		srv.silent.Store(true)
	}
	signal(s.nudged)
}

// turnedAway reports whether err says that a script changed nothing, and may
// fare better soon or elsewhere. After any other error it is never sent again.
func turnedAway(err error) bool {
	refusal, ok := valkey.IsValkeyErr(err)
	if !ok {
		return false
	}
	switch word, _, _ := strings.Cut(refusal.Error(), " "); word {
	case "NOSCRIPT", "MOVED", "ASK", "TRYAGAIN", "CLUSTERDOWN", "LOADING", "READONLY", "MASTERDOWN":
		return true
	}
	return false
}

// insist sends a call again for as long as it is turned away and ctx lasts.
func (s *Store) insist(ctx context.Context, c *scriptCall, durable bool) {
	const freeTries = 3 // enough for a redirection to a primary without the script
	slot, calls := s.topology.slotOf(c.keys[0]), []scriptCall{*c}
	for try := 0; turnedAway(c.err); try++ {
		if try >= freeTries && !timing.Sleep(ctx, min(time.Duration(try)*2*time.Millisecond, 50*time.Millisecond)) {
			return
		}
		srv, asking := s.topology.primaryOf(slot), false
		refusal, _ := valkey.IsValkeyErr(c.err)
		if addr, ok := refusal.IsMoved(); ok {
			srv = s.topology.redirected(addr, srv)
		} else if addr, asking = refusal.IsAsk(); asking {
			srv = s.topology.redirected(addr, srv)
		}
		calls[0].spelledOut = calls[0].spelledOut || refusal.IsNoScript()
		s.exchange(ctx, srv, calls, durable, asking)
		*c = calls[0]
	}
}
