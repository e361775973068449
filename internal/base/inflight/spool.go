package inflight

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
)

// A Spool holds a body: in memory while [Bodies] has room, and otherwise in a
// temporary file. One goroutine writes it, and then any number may read it.
// The zero value is empty, and ready once it has a Client.
type Spool struct {
	Client string

	// Keep makes every write succeed, for an answer that must not be lost. With
	// no room or no file, it overdraws the pools.
	Keep bool

	// Counted keeps the body in memory, because its owner holds room for it.
	Counted bool

	// Filed keeps all but a small body in the file, whatever room there is.
	Filed bool

	tail  []byte // what follows the file's bytes
	large *large // nil while the body is small
}

type large struct {
	memory, disk Hold
	file         *os.File
	filed        int64
	evicted      atomic.Bool
	users        atomic.Int32 // beside the first
}

// Size returns the length of the body.
func (s *Spool) Size() int64 {
	if s.large == nil {
		return int64(len(s.tail))
	}
	return s.large.filed + int64(len(s.tail))
}

// Write appends p, or fails with [ErrFull].
func (s *Spool) Write(p []byte) (int, error) {
	need := len(s.tail) + len(p)
	if s.Counted || s.large == nil && need <= Small {
		s.tail = append(s.tail, p...)
		return len(p), nil
	}
	l := s.grown()
	if l.filed > 0 || s.Filed || need > cap(s.tail) && !s.grow(max(need, cap(s.tail)*3/2)) {
		err := s.spill(p)
		if err == nil {
			return len(p), nil
		} else if !s.Keep {
			return 0, err
		}
		s.tail = append(s.tail, p...)
		l.memory.Force(int64(cap(s.tail)))
		return len(p), nil
	}
	s.tail = append(s.tail, p...)
	return len(p), nil
}

// Adopt makes body, which nobody may change, the content of an empty spool. It
// fails like [Spool.Write], but copies only to a file.
func (s *Spool) Adopt(body []byte) error {
	if s.Counted || len(body) <= Small || s.grown().memory.Try(int64(len(body))) {
		s.tail = slices.Clip(body)
		return nil
	}
	_, err := s.Write(body)
	return err
}

func (s *Spool) grown() *large {
	if s.large == nil {
		s.large = &large{memory: Hold{Pool: Bodies, Client: s.Client}, disk: Hold{Pool: Spill, Client: s.Client}}
	}
	return s.large
}

func (s *Spool) grow(size int) bool {
	if !s.large.memory.Try(int64(size)) {
		return false
	}
	s.tail = append(make([]byte, 0, size), s.tail...)
	return true
}

// filing holds an element for each write to a file. An upload from a fast client never
// blocks, so without turns a flood of them would fill the run queue, and a store's
// reply to another request would wait there until its check had timed out.
var filing = make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2))

// spill moves the tail and p to the file, or else changes nothing.
func (s *Spool) spill(p []byte) (err error) {
	l, size := s.large, s.Size()+int64(len(p))
	if s.Keep {
		l.disk.Force(size)
	} else if l.evicted.Load() {
		return ErrFull
	} else if !l.disk.Try(size) {
		return Spill.Refuse(s.Client)
	}
	filing <- struct{}{}
	defer func() { <-filing }()
	if l.file == nil {
		if l.file, err = os.CreateTemp("", "penstock-"); err == nil {
			_ = os.Remove(l.file.Name()) // so that a crash leaves nothing; Windows refuses, and Close tries again
		}
	}
	if err == nil {
		_, err = l.file.WriteAt(s.tail, l.filed)
	}
	if err == nil {
		_, err = l.file.WriteAt(p, l.filed+int64(len(s.tail)))
	}
	if err != nil {
		if l.disk.Force(l.filed); s.Keep {
			return err
		}
		return fmt.Errorf("%w: %w", Spill.Refuse(s.Client), err)
	}
	l.filed, s.tail = size, nil
	l.memory.Release()
	return nil
}

// Receive reads a client's body to its end. Until then the pool may give the
// file's room to a client that has less. It then calls interrupt, which should
// make the read fail and must not block, and the result is [ErrFull].
func (s *Spool) Receive(body io.Reader, declared int64, interrupt func()) error {
	// A declared length is only a promise, so it reserves little.
	start := bytes.NewBuffer(make([]byte, 0, min(max(declared, 0), Small)+bytes.MinRead))
	n, err := start.ReadFrom(io.LimitReader(body, Small+1))
	if err != nil || n <= Small {
		s.tail = start.Bytes()
		return err
	}
	l := s.grown()
	l.disk.OnEvict(func() { l.evicted.Store(true); interrupt() })
	_, err = io.Copy(s, io.MultiReader(start, body))
	if l.disk.OnEvict(nil); l.evicted.Load() {
		return ErrFull
	}
	return err
}

// Reader returns the body from its start.
func (s *Spool) Reader() io.Reader {
	if s.large == nil || s.large.filed == 0 {
		return bytes.NewReader(s.tail)
	}
	return io.MultiReader(io.NewSectionReader(s.large.file, 0, s.large.filed), bytes.NewReader(s.tail))
}

// Head returns the first n bytes, or as many as there are.
func (s *Spool) Head(n int) []byte {
	if s.large == nil || s.large.filed == 0 {
		return s.tail[:min(n, len(s.tail))]
	}
	head := make([]byte, n)
	n, _ = io.ReadFull(s.Reader(), head)
	return head[:n]
}

// View calls use with the whole body, which it must not change. A large body
// first waits its turn in [Work], since it and its copies are then in memory.
func (s *Spool) View(ctx context.Context, use func(body []byte) error) error {
	if s.large == nil {
		return use(s.tail)
	}
	turn := &Hold{Pool: Work, Client: s.Client}
	if err := turn.Wait(ctx, min(s.Size(), Work.bound.Load()/2)); err != nil {
		return err
	}
	defer turn.Release()
	if s.large.filed == 0 {
		return use(s.tail)
	}
	body := make([]byte, s.Size())
	if _, err := io.ReadFull(s.Reader(), body); err != nil {
		return errors.Join(ErrFull, err)
	}
	return use(body)
}

// Share returns a spool with the same body, which lasts until both are closed.
func (s *Spool) Share() Spool {
	if s.large != nil {
		s.large.users.Add(1)
	}
	return *s
}

// Close gives the room back. It must be called once, or not at all for a small body.
func (s *Spool) Close() {
	l := s.large
	if l == nil || l.users.Add(-1) >= 0 {
		return
	}
	l.memory.Release()
	l.disk.Release()
	if l.file != nil {
		_ = l.file.Close()
		_ = os.Remove(l.file.Name())
	}
}
