package main

import (
	"errors"
	"sync"
)

func nodeRows() []row {
	w := workload{keys: spread, pipeline: 16}
	return []row{{name: "LIMIT on three stateless nodes", beside: "Valkey, Lua, `everysec`", unit: perSecond, target: 0.5,
		ours: w.sending(ourLimit).onNodes, theirs: w.sending(theirLimit).on(valkey)}}
}

// onNodes shares the 50 connections out among three nodes on one Valkey.
func (w workload) onNodes(l *lab) func() (sample, error) {
	clients := []int{17, 17, 16}
	servers := []*process{valkey(l)}
	for range clients {
		servers = append(servers, l.startPenstock("--backend", "valkey://"+servers[0].addr+"?persistence=managed").process)
	}
	command := l.expand(servers[0], w.command)
	return l.timed(servers, func() (total sample, err error) {
		var mu sync.Mutex
		var wg sync.WaitGroup
		for i, node := range servers[1:] {
			wg.Go(func() {
				s, failure := l.drive(node, command, "-c", clients[i], "-r", w.keys, "-P", w.pipeline, "--duration", l.seconds)
				mu.Lock()
				defer mu.Unlock()
				total.value, total.p99, err = total.value+s.value, max(total.p99, s.p99), errors.Join(err, failure)
			})
		}
		wg.Wait()
		return total, err
	})
}
