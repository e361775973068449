package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

const defaultRecords = 10 * million

// A stock is a data directory with many completed records. The first row that
// needs it fills it, and the others go on with it.
type stock struct {
	lab *lab // which outlasts those of the rows

	writer
	dir, tenth string // the second is a copy from when a tenth of them were stored
	records    int64
	peak, disk float64 // bytes of memory while it was filled, and on disk afterwards
}

// stocked returns the stock, filled.
func (l *lab) stocked() *stock {
	s := l.stock
	if s.lab == nil {
		s.lab = newLab(l.ctx, l.settings)
		s.fill()
	}
	l.check(s.lab.err)
	return s
}

func (s *stock) fill() {
	l := s.lab
	s.dialect, s.dir, s.tenth = ourDialect, l.newDir(), l.newDir()
	for i, upTo := range []int64{l.records / 10, l.records} {
		server := l.startOn(s.dir)
		if l.err != nil {
			return
		}
		start, first := time.Now(), s.next.Load()
		l.check(s.write(server.addr, func(n int64) bool { return n < upTo && l.ctx.Err() == nil }))
		s.records = s.next.Load()
		fmt.Fprintf(os.Stderr, "bench: %d records are stored, at %.0f a second\n", s.records, float64(s.records-first)/time.Since(start).Seconds())
		l.settle(server)
		peak, err := server.peakResident()
		s.peak = max(s.peak, peak)
		if l.check(errors.Join(err, server.end())); i == 0 {
			l.check(os.CopyFS(s.tenth, os.DirFS(s.dir)))
		}
	}
	l.check(filepath.Walk(s.dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			s.disk += float64(info.Size())
		}
		return err
	}))
}

func (s *stock) close() error {
	if s.lab == nil {
		return nil
	}
	s.lab.err = nil // its rows have reported it
	return s.lab.close()
}

func (l *lab) startOn(dir string) *process {
	addr := l.freeAddr()
	return l.start(addr, l.penstock, "serve", "--resp", addr, "--http", l.freeAddr(), "--data", dir, "--max-memory", "256MiB")
}

// settle waits until a server has done the work that it put off, so that it
// counts as its own and slows no other turn.
func (l *lab) settle(server *process) {
	const pause, most = 200 * time.Millisecond, time.Minute
	for start, used := time.Now(), -pause; l.err == nil && time.Since(start) < most; time.Sleep(pause) {
		before := used
		if used = cpuTime([]*process{server}); used-before < pause/5 {
			return
		}
	}
}

func storedRows() []row {
	figure := func(of func(s *stock) float64) side {
		return func(l *lab) func() (sample, error) {
			s := l.stocked()
			return func() (sample, error) { return sample{value: of(s)}, nil }
		}
	}
	oldReplays, recentReplays := replays()
	return []row{
		{name: "Stored records: peak memory", beside: "600 MiB", unit: mebibytes, target: 1, cold: true,
			ours: figure(func(s *stock) float64 { return s.peak }), theirs: figure(func(*stock) float64 { return 600 << 20 })},
		{name: "Stored records: disk", beside: "their answers alone", unit: mebibytes, target: 1 / 1.5, cold: true,
			ours: figure(func(s *stock) float64 { return s.disk }), theirs: figure(func(s *stock) float64 { return float64(s.records * answerSize) })},
		{name: "Stored records: start", beside: "a tenth as many", unit: milliseconds, target: 0.5,
			ours: starting(func(s *stock) string { return s.dir }), theirs: starting(func(s *stock) string { return s.tenth })},
		{name: "Stored records: replay of an old one through the proxy", beside: "a recent one", unit: perSecond, target: 0.5,
			ours: oldReplays, theirs: recentReplays},
		{name: "Stored records: claim and complete new ones, pipeline 16", beside: "an empty Valkey, Lua, `always`", unit: perSecond, target: 1.5,
			ours: func(l *lab) func() (sample, error) {
				s := l.stocked()
				return l.writing(l.startOn(s.dir), &s.writer)
			},
			theirs: luaWriting},
	}
}

func luaWriting(l *lab) func() (sample, error) {
	server := valkeyAlways(l)
	return l.writing(server, &writer{dialect: l.luaDialect(server)})
}

func (l *lab) writing(server *process, w *writer) func() (sample, error) {
	l.seconds = max(l.seconds, 3) // a server could put off much of a shorter turn's work until it is over
	return l.timed([]*process{server}, func() (sample, error) {
		defer l.settle(server)
		return w.writeFor(server.addr, time.Duration(l.seconds)*time.Second)
	})
}

// starting times a start up to the first answer about a stored record.
func starting(dir func(s *stock) string) side {
	return func(l *lab) func() (sample, error) {
		s := l.stocked()
		return func() (sample, error) {
			start := time.Now()
			server := l.startOn(dir(s))
			c, err := dialRESP(server.addr)
			if err != nil {
				return sample{}, errors.Join(l.err, err)
			}
			c.send("EXISTS " + recordKey(0))
			found, err := c.receive()
			took := time.Since(start)
			if err == nil && found != "1" {
				err = errors.New("the first record is gone")
			}
			return sample{value: took.Seconds() * 1000}, errors.Join(err, c.Close(), server.end())
		}
	}
}

// replays returns two sides that share a proxy and its server. The upstream does
// not exist, so anything but a replay fails the run.
func replays() (old, recent side) {
	const fewRecords = 2000 // so few that they seldom move to disk before their turn
	var server, proxy *process
	turn := func(l *lab, from, to int64) (sample, error) {
		return l.wrkScript(proxy.addr+recordPath, replayScript(from, to), server, proxy)()
	}
	old = func(l *lab) func() (sample, error) {
		s := l.stocked()
		server = l.startOn(s.dir)
		proxy = l.startProxyWith("routes: [{path: /*, tenant: {header: X-Tenant}, idempotency: true}]", l.freeAddr(), "--server", server.addr)
		return func() (sample, error) { return turn(l, 0, s.records*9/10) }
	}
	recent = func(l *lab) func() (sample, error) {
		s := l.stocked()
		return func() (sample, error) {
			from := s.next.Load()
			if err := s.write(server.addr, func(n int64) bool { return n < from+fewRecords }); err != nil {
				return sample{}, err
			}
			l.settle(server)
			return turn(l, from, from+fewRecords)
		}
	}
	return old, recent
}
