//go:build unix

package valkeystore_test

import (
	"testing"

	"github.com/penstock-gateway/penstock/internal/history"
	"github.com/penstock-gateway/penstock/internal/testkit"
)

type fleet []*testkit.Server

func (f fleet) Nodes() (nodes []history.Node) {
	for _, s := range f {
		nodes = append(nodes, history.Node{RESP: s.RESP, HTTP: s.HTTP})
	}
	return nodes
}
func (f fleet) Crash(i int)  { f[i].Restart() }
func (f fleet) Pause(i int)  { f[i].Pause() }
func (f fleet) Resume(i int) { f[i].Resume() }

func TestHistoriesAreLinearizable(t *testing.T) {
	t.Parallel()
	url := private(testkit.StartValkey(t))
	var nodes fleet
	for range 3 {
		nodes = append(nodes, testkit.Serve(t, "--backend", url))
	}
	report := history.Run(t, nodes, history.Options{Seed: 1, Crashes: 4, Stateless: true})
	for _, v := range report.Violations {
		path, err := v.Draw()
		t.Errorf("not linearizable (picture: %s, %v): %v", path, err, v)
	}
	for _, outcome := range []string{"begin: acquired", "charge: done", "get: fill", "acquire: done", "transfer: done"} {
		if report.Outcomes[outcome] == 0 {
			t.Errorf("no call ended in %q", outcome)
		}
	}
}
