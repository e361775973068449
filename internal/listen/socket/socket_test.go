package socket

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"
)

// pair returns the two ends of a connection, the first of them wrapped.
func pair(t *testing.T) (*Conn, *net.TCPConn) {
	t.Helper()
	if !supported {
		t.Skip("connections are not wrapped on this system")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	far, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	near, err := Listener(listener).Accept()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { near.Close(); far.Close() })
	return near.(*Conn), far.(*net.TCPConn)
}

func TestMoreThanTheSocketHoldsGoesThereAndBack(t *testing.T) {
	near, far := pair(t)
	sent := bytes.Repeat([]byte("0123456789abcde"), 1<<20)
	offered := near.Offer(sent)
	if offered == 0 || offered == len(sent) {
		t.Fatalf("a socket that nobody reads took %d of %d bytes", offered, len(sent))
	}
	go func() {
		_, _ = io.Copy(far, far)
		far.Close()
	}()
	go func() {
		_, _ = near.Write(sent[offered:])
		_ = near.CloseWrite()
	}()
	if got, err := io.ReadAll(near); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("got %d bytes of %d: %v", len(got), len(sent), err)
	}
}

func TestErrorsAreThoseOfPackageNet(t *testing.T) {
	for name, c := range map[string]struct {
		cause       func(near *Conn, far *net.TCPConn) error
		read, write error
	}{
		"deadline": {
			func(near *Conn, _ *net.TCPConn) error { return near.SetDeadline(time.Unix(1, 0)) },
			os.ErrDeadlineExceeded, os.ErrDeadlineExceeded,
		},
		"closed": {func(near *Conn, _ *net.TCPConn) error { return near.Close() }, net.ErrClosed, net.ErrClosed},
		"reset": {
			func(_ *Conn, far *net.TCPConn) error { return errors.Join(far.SetLinger(0), far.Close()) },
			syscall.ECONNRESET, syscall.EPIPE,
		},
	} {
		near, far := pair(t)
		if err := c.cause(near, far); err != nil {
			t.Fatal(err)
		}
		_, readErr := near.Read(make([]byte, 1))
		_, writeErr := near.Write([]byte("x"))
		op, ok := errors.AsType[*net.OpError](readErr)
		if !ok || op.Op != "read" || op.Timeout() != (name == "deadline") || !errors.Is(readErr, c.read) || !errors.Is(writeErr, c.write) {
			t.Errorf("%s: read: %v; write: %v", name, readErr, writeErr)
		}
	}
}
