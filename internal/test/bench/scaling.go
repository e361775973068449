package main

import (
	"errors"
	"runtime"
	"strconv"
	"sync"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
)

// scalingRows show what more cores give the engine. One key is under one lock,
// and so shows what they would give if everything were.
func scalingRows() []row {
	compare := func(name string, keys int) row {
		return row{name: name, beside: "the same on one core", unit: perSecond,
			ours: engineChecks(runtime.GOMAXPROCS(0), keys), theirs: engineChecks(1, keys)}
	}
	return []row{
		compare("Engine checks on every core, unrelated keys", spread),
		compare("Engine checks on every core, one key", 1),
	}
}

// engineChecks counts the checks of an embedded engine with a data directory.
func engineChecks(goroutines, keys int) side {
	return afresh(func(l *lab) (sample, error) {
		store, err := engine.Open(l.newDir())
		if err != nil {
			return sample{}, err
		}
		names := make([]string, keys)
		for i := range names {
			names[i] = "limit:" + strconv.Itoa(i)
		}
		var wg sync.WaitGroup
		rates, errs := make([]float64, goroutines), make([]error, goroutines)
		for g := range goroutines {
			wg.Go(func() { rates[g], errs[g] = l.checkInTurn(store, names, g*keys/goroutines) })
		}
		wg.Wait()
		var total sample
		for _, rate := range rates {
			total.value += rate
		}
		return total, errors.Join(append(errs, store.Close())...)
	})
}

func (l *lab) checkInTurn(store *engine.Engine, keys []string, first int) (rate float64, err error) {
	limit := core.Limit{Limit: 1e9, Period: time.Hour}
	start, done := time.Now(), 0
	for err == nil && time.Since(start) < time.Duration(l.seconds)*time.Second {
		for end := done + 1000; err == nil && done < end; done++ {
			_, err = store.CheckKey(l.ctx, keys[(first+done)%len(keys)], limit, 1)
		}
	}
	return float64(done) / time.Since(start).Seconds(), err
}
