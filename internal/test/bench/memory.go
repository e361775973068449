package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

const million = 1_000_000

func memoryRows() []row {
	return []row{{name: "Memory per counter, a million", beside: "Valkey", unit: bytesEach, target: 1 / 1.25, cold: true,
		ours: growth(relaxed, ourLimit), theirs: growth(valkey, theirLimit)}}
}

// growth measures how much a server's resident memory grows per key.
func growth(start store, command string) side {
	return afresh(func(l *lab) (sample, error) {
		server := start(l)
		if l.err != nil {
			return sample{}, nil
		}
		before, beforeErr := server.resident()
		if err := l.forEachKey(server, command, million); err != nil {
			return sample{}, err
		}
		time.Sleep(time.Second) // for both to finish writing
		after, afterErr := server.resident()

		size, err := l.output("valkey-cli", "-p", port(server.addr), "DBSIZE")
		keys, _ := strconv.Atoi(strings.TrimSpace(size))
		if err == nil && keys < million*99/100 {
			err = fmt.Errorf("the server holds only %d keys", keys)
		}
		return sample{value: (after - before) / float64(keys)}, errors.Join(beforeErr, afterErr, err)
	})
}
