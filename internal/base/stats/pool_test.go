package stats

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestPoolStates(t *testing.T) {
	for pool, want := range map[Pool]PoolState{
		{Used: 59, Bound: 100}:                                  PoolOK,
		{Used: 60, Bound: 100}:                                  PoolLow,
		{Used: 1, Bound: 100, Refused: Refused{Lately: true}}:   PoolRefusing,
		{Used: 100, Bound: 100, Refused: Refused{Lately: true}}: PoolFull,
		{Used: 100, Bound: 100, Elastic: true}:                  PoolOK,
		{Used: 100}:                                             PoolOK,
	} {
		if got := pool.State(); got != want {
			t.Errorf("%+v is %s, want %s", pool, got, want)
		}
	}
}

func TestAFloodOfRefusalsIsCountedWholeAndLoggedSeldom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r Refusals
		var log strings.Builder
		logger := slog.New(slog.NewTextHandler(&log, nil))
		for range 150 {
			r.OverShare(logger, "records", "acme")
			time.Sleep(100 * time.Millisecond)
		}
		r.Full(logger, "records")
		if got := r.Read(); got != (Refused{Full: 1, OverShare: 150, Lately: true}) {
			t.Errorf("the counts are %+v", got)
		}
		if text := log.String(); strings.Count(text, "pool=records who=acme") != 2 || strings.Count(text, "out of room") != 1 {
			t.Errorf("the log is\n%s", text)
		}
		if time.Sleep(time.Minute); r.Read().Lately {
			t.Error("a minute later it still counts as refusing")
		}
	})
}
