package valkeystore

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/valkey-io/valkey-go"

	"github.com/penstock-gateway/penstock/engine/core"
)

// errUnfit marks a primary that answers, but cannot be trusted with a record.
var errUnfit = errors.New("is unfit for idempotency records and leases")

func unfit(srv *server, format string, args ...any) error {
	return fmt.Errorf("%w: Valkey at %s %w: %s", core.ErrUnavailable, srv.addr, errUnfit, fmt.Sprintf(format, args...))
}

// checkSettings returns why a primary may forget what it has acknowledged.
func (s *Store) checkSettings(srv *server, info info) error {
	// A service that hides its limit may still have one.
	if policy := info["maxmemory_policy"]; policy != "noeviction" && info["maxmemory"] != "0" {
		return unfit(srv, "its maxmemory-policy is %q and must be noeviction", policy)
	}
	if info["aof_enabled"] != "1" && !s.managed {
		return unfit(srv, "a crash would lose acknowledged writes. Set appendonly yes on it and its replicas, or, "+
			"for a managed service that never restarts a primary without its latest writes, add persistence=managed to the URL")
	}
	return nil
}

// checkWrites returns why a write to a primary would be refused, or not be confirmed.
// It makes its own, so that a node which a failing health check has taken out of
// service also learns when they work again.
func (s *Store) checkWrites(ctx context.Context, srv *server) error {
	client, err := srv.connect()
	key, found := s.keyOn(srv)
	if err != nil || !found {
		return nil //nolint:nilerr // whether it can be reached is for inspect to say
	}
	// Valkey checks this as it does any write, but it takes no memory, so a full one passes.
	probe := command("DEL", key)
	probe.spelledOut = true
	err = client.Do(ctx, probe.command(client.B())).Error()
	if refusal, ok := valkey.IsValkeyErr(err); ok && !turnedAway(err) {
		return unfit(srv, "it refuses writes: %v", refusal)
	}

	wanted := int64(s.replicasFor(srv))
	if wanted <= 0 {
		return nil
	}
	results := client.DoMulti(ctx, client.B().Set().Key(key).Value("").Px(10*surveyInterval).Build(), s.waitCommand(client, wanted))
	confirmed, err := results[1].AsInt64()
	if refusal, ok := valkey.IsValkeyErr(err); ok {
		return unfit(srv, "it refuses WAIT, by which a write waits for its replica: %v", refusal)
	}
	if err == nil && confirmed < wanted {
		return unfit(srv, "%d of %d replicas confirmed a write within %v", confirmed, wanted, s.timeout/2)
	}
	return nil
}

// keyOn returns a key of no namespace that srv is the primary for.
func (s *Store) keyOn(srv *server) (key string, found bool) {
	for i := range slotCount {
		key = s.prefix + ":$probe:" + strconv.Itoa(i)
		if s.topology.primaryOf(s.topology.slotOf(key)) == srv {
			return key, true
		}
	}
	return "", false
}
