package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

func upkeepRows() []row {
	return []row{{name: "p99.9 during a snapshot of a million counters", beside: "the same server at rest", unit: milliseconds, target: 0.8,
		ours: slowestChecks(snapshot), theirs: slowestChecks(rest)}}
}

// An upkeep returns once the server has begun some work of its own. The function
// tells whether that goes on.
type upkeep func(l *lab, server penstock) (underWay func() bool, err error)

func rest(l *lab, _ penstock) (func() bool, error) {
	end := time.Now().Add(time.Duration(l.seconds) * time.Second)
	return func() bool { return time.Now().Before(end) }, nil
}

// snapshot writes until the journal has grown enough for one.
func snapshot(l *lab, server penstock) (func() bool, error) {
	writing := func() bool {
		drafts, _ := filepath.Glob(filepath.Join(server.dir, "*.snapshot.tmp")) // the pattern is sound
		return len(drafts) > 0
	}
	c, err := dialRESP(server.addr)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	for ballast := strings.Repeat("b", 60<<10); err == nil && !writing(); {
		c.send("SET ballast " + ballast)
		_, err = c.receive()
		err = errors.Join(err, l.ctx.Err())
	}
	return writing, err
}

// slowestChecks measures the p99.9 of LIMIT on a million counters during upkeep.
func slowestChecks(begin upkeep) side {
	return func(l *lab) func() (sample, error) {
		server := l.startPenstock()
		l.check(l.forEachKey(server.process, ourLimit, million))
		return func() (sample, error) {
			underWay, err := begin(l, server)
			if err != nil {
				return sample{}, err
			}
			const connections = 10
			var wg sync.WaitGroup
			stop, times, errs := make(chan struct{}), make([][]time.Duration, connections), make([]error, connections)
			for i := range connections {
				wg.Go(func() { times[i], errs[i] = checkSteadily(server.addr, stop) })
			}
			for more := true; more; more = underWay() {
				time.Sleep(50 * time.Millisecond)
			}
			close(stop)
			wg.Wait()
			all := slices.Concat(times...)
			if err := errors.Join(errs...); err != nil || len(all) == 0 {
				return sample{}, errors.Join(errors.New("no checks were timed"), err)
			}
			slices.Sort(all)
			return sample{value: all[len(all)*999/1000].Seconds() * 1000, p99: all[len(all)*99/100]}, nil
		}
	}
}

// checkSteadily sends a check each millisecond, whether or not the last was
// answered, so that a pause counts for all the checks that it would hold up.
func checkSteadily(addr string, stop <-chan struct{}) (times []time.Duration, err error) {
	c, err := dialRESP(addr)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	sent := make(chan time.Time, 1<<12)
	go func() {
		defer close(sent)
		for ticks := time.Tick(time.Millisecond); ; {
			select {
			case <-stop:
				return
			case <-ticks:
				sent <- time.Now()
				c.send(strings.Replace(ourLimit, "__rand_int__", fmt.Sprintf("%012d", rand.IntN(million)), 1))
			}
		}
	}()
	for at := range sent {
		if _, failed := c.receive(); failed != nil {
			err = failed
		}
		times = append(times, time.Since(at))
	}
	return times, err
}
