package main

import (
	"embed"
	"encoding/csv"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

//go:embed lua
var scripts embed.FS

// A workload is what valkey-benchmark sends, over 50 connections.
type workload struct {
	// command is split at spaces. A word such as limit.lua calls that script.
	command  string
	prepare  string // run once for each key beforehand
	keys     int    // the range of __rand_int__
	pipeline int
}

const (
	spread = 100_000

	owner = "1798200000000000"

	ourLimit    = "LIMIT limit:__rand_int__ 1000000000 3600000"
	theirLimit  = "limit.lua 1 limit:__rand_int__ 1000000000 3600000"
	ourCheck    = "POLICY.CHECK one TENANT __rand_int__ WITHTERMS WITHMETER" // as the clients ask
	ourPolicy   = "POLICY.CHECK three TENANT __rand_int__ CALLER ann"
	theirPolicy = "policy.lua 0 __rand_int__ ann"
	set         = "SET key:__rand_int__ __data__"
	get         = "GET key:__rand_int__"
)

// A store starts a RESP server.
type store func(l *lab) *process

func standard(l *lab) *process     { return l.startPenstock().process }
func relaxed(l *lab) *process      { return l.startPenstock("--durability", "relaxed").process }
func valkey(l *lab) *process       { return l.startValkey(everySecond) }
func valkeyAlways(l *lab) *process { return l.startValkey(beforeReply) }

func respRows() []row {
	piped, single := workload{keys: spread, pipeline: 16}, workload{keys: spread, pipeline: 1}
	lua := func(name string, target float64, w workload, ours, theirs string) row {
		return row{name: name, beside: "Valkey, Lua, `everysec`", unit: perSecond, target: target, p99: w.pipeline == 1,
			ours: w.sending(ours).on(standard), theirs: w.sending(theirs).on(valkey)}
	}
	plain := func(name string, ours, theirs workload) row {
		return row{name: name, beside: "Valkey, `everysec`", unit: perSecond, target: 1, ours: ours.on(relaxed), theirs: theirs.on(valkey)}
	}
	reading, hitting := piped.sending(get), piped.sending("FILLGET key:__rand_int__ 1000")
	reading.prepare, hitting.prepare = set, "FILLPUT key:__rand_int__ __data__ 3600000"
	return []row{
		lua("POLICY.CHECK, one limit, pipeline 16", 0, piped, ourCheck, theirLimit),
		lua("POLICY.CHECK, three limits, pipeline 16", 4, piped, ourPolicy, theirPolicy),
		{name: "IDEM.BEGIN and IDEM.COMPLETE, pipeline 16", beside: "Valkey, Lua, `always`", unit: perSecond, target: 2,
			ours: func(l *lab) func() (sample, error) { return l.writing(standard(l), &writer{dialect: ourDialect}) }, theirs: luaWriting},
		lua("LIMIT, pipeline 16", 3, piped, ourLimit, theirLimit),
		lua("LIMIT, unpipelined", 1.1, single, ourLimit, theirLimit),
		plain("FILLGET hit against Valkey's GET", hitting, reading),
		plain("GET against Valkey's", reading, reading),
		plain("SET against Valkey's", piped.sending(set), piped.sending(set)),
	}
}

func (w workload) sending(command string) workload {
	w.command = command
	return w
}

func (w workload) on(start store) side {
	return func(l *lab) func() (sample, error) {
		server := start(l)
		if w.prepare != "" {
			l.check(l.forEachKey(server, w.prepare, w.keys))
		}
		command := l.expand(server, w.command)
		return l.timed([]*process{server}, func() (sample, error) {
			return l.drive(server, command, "-r", w.keys, "-P", w.pipeline, "--duration", l.seconds)
		})
	}
}

// expand turns a command into arguments, loading the scripts that it calls.
func (l *lab) expand(server *process, command string) (args []string) {
	for _, word := range strings.Fields(command) {
		if !strings.HasSuffix(word, ".lua") {
			args = append(args, word)
			continue
		}
		source, readErr := scripts.ReadFile("lua/" + word)
		sha, err := l.output("valkey-cli", "-p", port(server.addr), "SCRIPT", "LOAD", string(source))
		l.check(errors.Join(readErr, err))
		args = append(args, "EVALSHA", strings.TrimSpace(sha))
	}
	return args
}

func (l *lab) forEachKey(server *process, command string, keys int) error {
	_, err := l.drive(server, l.expand(server, command), "-r", keys, "-n", keys, "--sequential", "-P", 10)
	return err
}

// drive runs valkey-benchmark, which fails on any error reply.
func (l *lab) drive(server *process, command []string, options ...any) (sample, error) {
	args := []string{"-p", port(server.addr), "-c", "50", "-d", "100", "--csv"} // an option may repeat one of these
	for _, option := range options {
		args = append(args, fmt.Sprint(option))
	}
	out, err := l.output("valkey-benchmark", append(args, command...)...)
	if err != nil {
		return sample{}, err
	}
	lines := strings.Split(strings.TrimSpace(out), "\n")
	fields, err := csv.NewReader(strings.NewReader(lines[len(lines)-1])).Read()
	if err != nil || len(fields) != 8 {
		return sample{}, fmt.Errorf("valkey-benchmark printed %q", out)
	}
	rate, rateErr := strconv.ParseFloat(fields[1], 64)
	p99, p99Err := time.ParseDuration(fields[6] + "ms")
	return sample{value: rate, p99: p99}, errors.Join(rateErr, p99Err)
}
