package valkeystore

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/penstock-gateway/penstock/internal/base/timing"
)

// A survey runs each surveyInterval, and after an error, but no sooner than surveyGap.
const (
	surveyInterval = time.Second
	surveyGap      = 50 * time.Millisecond
)

func (s *Store) keepSurveying() {
	ticker := time.NewTicker(surveyInterval)
	defer ticker.Stop()
	for timing.Sleep(s.ctx, surveyGap) {
		select {
		case <-ticker.C:
		case <-s.nudged:
		case <-s.ctx.Done():
			return
		}
		if s.topology.cluster {
			ctx, cancel := context.WithTimeout(s.ctx, s.timeout)
			_ = s.topology.refresh(ctx) // the old layout stays, and the survey says whether it answers
			cancel()
		}
		ctx, cancel := context.WithTimeout(s.ctx, s.timeout)
		err := s.survey(ctx, true)
		cancel()
		switch was := s.health.Swap(&err); {
		case s.ctx.Err() != nil:
		case err != nil && (was == nil || *was == nil):
			s.logger.Error("Valkey cannot be used", "error", err)
		case err == nil && was != nil && *was != nil:
			s.logger.Info("Valkey can be used again")
		}
	}
}

// survey inspects every primary. It fails if one is unfit, or none answers.
func (s *Store) survey(ctx context.Context, withWrites bool) error {
	primaries := s.topology.primaries()
	offsets, errs := make([]int64, len(primaries)), make([]error, len(primaries))
	var wg sync.WaitGroup
	for i, srv := range primaries {
		wg.Go(func() {
			offsets[i], errs[i] = s.inspect(ctx, srv)
			srv.silent.Store(errs[i] != nil && !errors.Is(errs[i], errUnfit))
			if errs[i] == nil && withWrites {
				errs[i] = s.checkWrites(ctx, srv)
			}
		})
	}
	wg.Wait()

	highest := int64(math.MinInt64)
	for i, err := range errs {
		if errors.Is(err, errUnfit) {
			return err
		}
		if err == nil {
			highest = max(highest, offsets[i])
		}
	}
	if highest == math.MinInt64 {
		return unavailable(errs[0])
	}
	s.clock.limit(highest)
	return nil
}

// inspect notes the replicas and the memory of a primary, and returns the most
// that the clock's offset can be by its time.
func (s *Store) inspect(ctx context.Context, srv *server) (offset int64, err error) {
	written := srv.room.written.Load()
	text, err := srv.do(ctx, "INFO").ToString()
	if err != nil {
		srv.replicas.Store(ifAny) // whoever answers next may be a new primary
		return 0, err
	}
	info := parseInfo(text)
	if info["role"] != "master" {
		return 0, fmt.Errorf("%s is a replica, not a primary", srv.addr)
	}
	srv.replicas.Store(int32(strings.Count(text, ",state=online,")))
	srv.room.note(info, written)

	sent := s.clock.elapsed()
	now, err := srv.do(ctx, "TIME").AsIntSlice()
	if err != nil || len(now) != 2 {
		return 0, fmt.Errorf("reading the time: %w", err)
	}
	micros := now[0]*1e6 + now[1]
	s.clock.observe(micros)

	if info["loading"] == "1" { // meanwhile it denies that it has an append-only file
		return micros - sent, unfit(srv, "it is still loading its data")
	}
	err = s.checkSettings(srv, info)
	srv.forgetful.Store(&err)
	return micros - sent, err
}

// info holds the fields of a reply to INFO.
type info map[string]string

func parseInfo(text string) info {
	fields := info{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			fields[name] = value
		}
	}
	return fields
}

func (i info) number(name string) int64 {
	n, _ := strconv.ParseInt(i[name], 10, 64) // zero if it is missing
	return n
}
