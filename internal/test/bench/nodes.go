package main

import (
	"errors"
	"sync"
)

func nodeRows() []row {
	compare := func(name string, target float64, keys int) row {
		w := workload{keys: keys, pipeline: 16}
		return row{name: name, beside: "Valkey, Lua, `everysec`", unit: perSecond, target: target,
			ours: w.sending(ourLimit).onNodes, theirs: w.sending(theirLimit).on(valkey)}
	}
	return []row{
		compare("LIMIT on three stateless nodes", 0.5, spread),
		compare("LIMIT on three stateless nodes, one hot key", 1, 1),
	}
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
