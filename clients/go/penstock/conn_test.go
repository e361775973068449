package penstock

import (
	"bufio"
	"errors"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAMalformedReplyIsAnError(t *testing.T) {
	for _, text := range []string{
		"\n", "?1\r\n", ":x\r\n", "$-2\r\n", "$99999999999\r\n", "$5\r\nab", "*2\r\n:1\r\n", strings.Repeat("*1\r\n", 100) + ":1\r\n",
	} {
		if r, err := readReply(bufio.NewReader(strings.NewReader(text)), 0); err == nil {
			t.Errorf("%q was read as %+v", text, r)
		}
	}
}

func TestALongErrorLeavesTheNextReplyIntact(t *testing.T) {
	in := bufio.NewReader(strings.NewReader("-ERR " + strings.Repeat("x", 100_000) + "\r\n:7\r\n"))
	if r, err := readReply(in, 0); err != nil || !strings.HasPrefix(string(r.data), "ERR xxx") {
		t.Fatalf("got %.20q, %v", r.data, err)
	}
	if r, err := readReply(in, 0); err != nil || r.n != 7 {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestASilentServerEndsItsConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		socket, _ := net.Pipe()
		c := newConn(t.Context(), socket, nil)
		go c.keepAlive(5 * time.Second)
		if _, err := c.start("INCR", "n").wait(t.Context()); err == nil || errors.Is(err, errNotSent) {
			t.Errorf("a command that may have run: %v", err)
		}
		if _, err := c.start("INCR", "n").wait(t.Context()); !errors.Is(err, errNotSent) {
			t.Errorf("a later command: %v", err)
		}
	})
}

func TestNoCommandRunsAfterOneThatAStoppingNodeRefused(t *testing.T) {
	socket, server := net.Pipe()
	c := newConn(t.Context(), socket, nil)
	first, second, third := c.start("PING"), c.start("PING"), c.start("PING")
	if _, err := server.Write([]byte("+PONG\r\n-UNAVAILABLE NOTRUN the node is stopping\r\n")); err != nil {
		t.Fatal(err)
	}
	if _, err := first.wait(t.Context()); err != nil {
		t.Errorf("the command before it: %v", err)
	}
	for _, p := range []pending{second, third} {
		if _, err := p.wait(t.Context()); !errors.Is(err, errNotSent) {
			t.Errorf("got %v, want %v", err, errNotSent)
		}
	}
}
