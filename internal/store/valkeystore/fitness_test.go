//go:build unix

package valkeystore_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestAValkeyThatACrashWouldRollBackIsRefused(t *testing.T) {
	t.Parallel()
	stock := testkit.StartValkey(t, "--appendonly", "no", "--save", "3600 1")
	refusedWith(t, stock.URL, "Set appendonly yes")
	testkit.NoError(t, join(t, private(stock)+"&persistence=managed").Health())

	ctx, v := t.Context(), testkit.StartValkey(t)
	m := join(t, private(v))
	testkit.NoError(t, m.Complete(ctx, "paid", must(m.Begin(ctx, "paid", request))(t).Token, []byte("answer")))
	v.Restart()
	testkit.Eventually(t, "the node to be back", func() bool {
		claim, err := m.Begin(ctx, "paid", request)
		if err == nil {
			equal(t, "the retry after a crash", claim.State, core.Completed)
		}
		return err == nil
	})

	running := must(m.Begin(ctx, "running", request))(t).Token
	v.Do("CONFIG", "SET", "appendonly", "no")
	testkit.Eventually(t, "the node to notice", func() bool {
		err := m.Health()
		return err != nil && strings.Contains(err.Error(), "appendonly")
	})
	_, err := m.Begin(ctx, "new", request)
	is(t, err, core.ErrUnavailable)
	testkit.NoError(t, m.Complete(ctx, "running", running, nil))
}

func TestANodeWhoseWritesAreNotConfirmedSaysSo(t *testing.T) {
	t.Parallel()
	for cause, fault := range map[string]func(primary, replica *testkit.Valkey) (heal func()){
		"refuses WAIT": func(primary, _ *testkit.Valkey) func() {
			primary.Do("ACL", "SETUSER", "default", "-wait")
			return func() { primary.Do("ACL", "SETUSER", "default", "+wait") }
		},
		"0 of 1 replicas confirmed": func(_, replica *testkit.Valkey) func() {
			replica.Pause()
			return replica.Resume
		},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			primary := testkit.StartValkey(t)
			replica := primary.AddReplica()
			node := testkit.Serve(t, "--backend", primary.URL)
			shows := func(path, text string) func() bool {
				return func() bool { return strings.Contains(body(t, node.URL+path), text) }
			}
			heal := fault(primary, replica)
			testkit.Eventually(t, "/readyz", shows("/readyz", `"status":503`))
			testkit.Eventually(t, "the metric", shows("/metrics", "\npenstock_store_healthy 0\n"))
			testkit.Eventually(t, "the log", func() bool { return strings.Contains(node.Output(), cause) })
			heal()
			testkit.Eventually(t, "health without any traffic", shows("/readyz", `"ok"`))
		})
	}
}

func TestANodeWhoseWritesAreRefusedSaysSo(t *testing.T) {
	t.Parallel()
	v := testkit.StartValkey(t)
	m := join(t, private(v))
	for _, fault := range []struct{ cause, begin, end string }{
		{"NOREPLICAS", "CONFIG SET min-replicas-to-write 1", "CONFIG SET min-replicas-to-write 0"},
		{"NOPERM", "ACL SETUSER default -@scripting", "ACL SETUSER default +@all"},
	} {
		v.Do(strings.Fields(fault.begin)...)
		testkit.Eventually(t, fault.cause, func() bool {
			err := m.Health()
			return err != nil && strings.Contains(err.Error(), fault.cause)
		})
		v.Do(strings.Fields(fault.end)...)
		testkit.Eventually(t, "health without any traffic", func() bool { return m.Health() == nil })
	}
}

func TestBackupIsLeftToValkey(t *testing.T) {
	s := testkit.Serve(t, "--backend", testkit.StartValkey(t).URL)
	answer := body(t, s.URL+"/v1/admin/backup")
	equal(t, answer+" naming the other store", strings.Contains(answer, `"status":404`) && strings.Contains(answer, "Back that one up"), true)
}

func body(t *testing.T, url string) string {
	t.Helper()
	res := must(http.DefaultClient.Do(must(http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil))(t)))(t)
	defer res.Body.Close()
	return string(must(io.ReadAll(res.Body))(t))
}
