package inflight

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
)

// take returns how many holds of a size a client gets.
func take(p *Pool, client string, size int64, evict func()) (n int) {
	for ; ; n++ {
		h := &Hold{Pool: p, Client: client, evict: evict}
		if !h.Try(size) {
			return n
		}
	}
}

func TestWhoeverHoldsTheMostIsRefusedFirst(t *testing.T) {
	p := NewPool("test", 100)
	if first, second := take(p, "a", 10, nil), take(p, "b", 10, nil); first != 5 || second != 3 {
		t.Errorf("the clients got %d and %d holds, want 5 and 3", first, second)
	}
}

func TestANewcomerEvictsFromTheLargest(t *testing.T) {
	p, evicted := NewPool("test", 100), ""
	for client, size := range map[string]int64{"a": 30, "b": 60, "c": 10} {
		(&Hold{Pool: p, Client: client, evict: func() { evicted += client }}).Force(size)
	}
	if (&Hold{Pool: p, Client: "larger"}).Try(70) || !(&Hold{Pool: p, Client: "smaller"}).Try(20) || evicted != "b" {
		t.Errorf("evicted %q, want b and only for the smaller client", evicted)
	}
}

func TestAWaiterGetsWhatIsGivenBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPool("test", 100)
		first, second := &Hold{Pool: p}, &Hold{Pool: p}
		first.Force(80)
		go func() { _ = second.Wait(t.Context(), 80) }()
		synctest.Wait()
		before := second.Size()
		first.Release()
		if synctest.Wait(); before != 0 || second.Size() != 80 {
			t.Errorf("the waiter had %d and then %d", before, second.Size())
		}
	})
}

// shrink bounds the pools of a spool, and checks that they end up empty.
func shrink(t *testing.T, memory, disk int64) {
	oldMemory, oldDisk := Bodies.SetBound(memory), Spill.SetBound(disk)
	t.Cleanup(func() {
		Bodies.SetBound(oldMemory)
		Spill.SetBound(oldDisk)
		for _, p := range Pools() {
			if p.Used != 0 {
				t.Errorf("%s still has %d bytes", p.Name, p.Used)
			}
		}
	})
}

var body = bytes.Repeat([]byte("0123456789"), 30_000)

func wantBody(t *testing.T, s *Spool) {
	t.Helper()
	read, _ := io.ReadAll(s.Reader())
	err := s.View(t.Context(), func(viewed []byte) error {
		if !bytes.Equal(read, body) || !bytes.Equal(viewed, body) || !bytes.Equal(s.Head(5), body[:5]) {
			return errors.New("the body has changed")
		}
		return nil
	})
	if err != nil {
		t.Error(err)
	}
}

func TestABodySpillsAndThenIsRefused(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	shrink(t, 100_000, 500_000)
	var first, second Spool
	defer second.Close()
	if err := first.Receive(bytes.NewBuffer(body), -1, nil); err != nil || Bodies.Read().Used != 0 {
		t.Fatalf("got %v, with %d bytes in memory", err, Bodies.Read().Used)
	}
	if err := second.Receive(bytes.NewBuffer(body), -1, nil); !errors.Is(err, ErrFull) {
		t.Errorf("past the bound: %v", err)
	}
	shared := first.Share()
	first.Close()
	wantBody(t, &shared)
	shared.Close()
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestAStalledUploadLosesItsRoom(t *testing.T) {
	shrink(t, 0, int64(len(body)))
	upload, client := io.Pipe()
	result := make(chan error)
	go func() {
		stalled := Spool{Client: "a"}
		err := stalled.Receive(upload, -1, func() { client.CloseWithError(os.ErrDeadlineExceeded) })
		stalled.Close()
		result <- err
	}()
	_, _ = client.Write(body)
	_, _ = client.Write(nil) // which returns once all before it has been kept
	other := Spool{Client: "b"}
	defer other.Close()
	if err := other.Adopt(body[:2*Small]); err != nil {
		t.Fatal(err)
	}
	if err := <-result; !errors.Is(err, ErrFull) {
		t.Errorf("the stalled upload: %v", err)
	}
}

func TestAnAnswerIsKeptWithoutRoomOrFiles(t *testing.T) {
	for _, dir := range []string{t.TempDir(), filepath.Join(t.TempDir(), "missing")} {
		t.Setenv("TMPDIR", dir)
		shrink(t, 1, 1)
		s := Spool{Client: "a", Keep: true}
		if _, err := io.Copy(&s, io.LimitReader(bytes.NewBuffer(body), 1<<20)); err != nil {
			t.Fatal(err)
		}
		wantBody(t, &s)
		if Admit("a") == nil || Admit("b") != nil {
			t.Error("the overdraft must stop new work of its own client only")
		}
		s.Close()
	}
}
