package differential

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/test/resptest"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// A reply keeps its type byte, so that a set is not an array nor a double a string.
type reply struct {
	kind  byte
	text  string  // of anything but an aggregate
	items []reply // of an aggregate; a map's keys and values in turn
}

// nullLength stands as the text of RESP2's null string and null array.
const nullLength = "\x00null"

func (r reply) String() string {
	if !strings.Contains("*%~", string(r.kind)) || r.text == nullLength {
		return string(r.kind) + strconv.Quote(r.text)
	}
	return fmt.Sprintf("%c%v", r.kind, r.items)
}

func (r reply) failed() bool { return r.kind == '-' }

type client struct {
	t    *testing.T
	conn net.Conn
	in   *bufio.Reader
}

func dial(t *testing.T, addr string, protocol int) *client {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	c := &client{t, conn, bufio.NewReader(conn)}
	if r := c.do("HELLO", strconv.Itoa(protocol)); r.failed() {
		t.Fatalf("HELLO: %v", r)
	}
	return c
}

func (c *client) do(args ...string) reply {
	err := c.conn.SetDeadline(time.Now().Add(testkit.Timeout))
	if err == nil {
		_, err = c.conn.Write(resptest.Encode(args...))
	}
	var r reply
	if err == nil {
		r, err = c.read()
	}
	if err != nil {
		c.t.Fatalf("%q to %s: %v", args, c.conn.RemoteAddr(), err)
	}
	return r
}

func (c *client) read() (reply, error) {
	line, err := c.in.ReadString('\n')
	if err != nil {
		return reply{}, err
	}
	r, rest := reply{kind: line[0]}, strings.TrimSuffix(line[1:], "\r\n")
	if !strings.Contains("$=*%~", line[:1]) {
		r.text = rest
		return r, nil
	}
	n, err := strconv.Atoi(rest)
	switch {
	case err != nil:
		return r, err
	case n < 0:
		r.text = nullLength
		return r, nil
	case r.kind == '$' || r.kind == '=':
		body := make([]byte, n+2)
		_, err = io.ReadFull(c.in, body)
		r.text = string(body[:n])
		return r, err
	case r.kind == '%':
		n *= 2
	}
	r.items = make([]reply, n)
	for i := 0; i < n && err == nil; i++ {
		r.items[i], err = c.read()
	}
	return r, err
}
