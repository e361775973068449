package bounds_test

import (
	"bufio"
	"errors"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/test/resptest"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

const mib = 1 << 20

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A client is a bare connection, with helpers for RESP.
type client struct {
	net.Conn
	t  testing.TB
	in *bufio.Reader
}

func dial(t testing.TB, addr string) client {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	if errors.Is(err, syscall.EMFILE) && os.Getenv("CI") == "" {
		t.Skip("needs a higher limit on open files")
	}
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return client{conn, t, bufio.NewReaderSize(conn, 512)}
}

func (c client) send(data []byte) {
	c.t.Helper()
	must(c.t, c.SetDeadline(time.Now().Add(testkit.Timeout)))
	_, err := c.Write(data)
	must(c.t, err)
}

func (c client) reply() string {
	c.t.Helper()
	reply, err := resptest.Read(c.in)
	must(c.t, err)
	return reply
}

func (c client) do(args ...string) string {
	c.t.Helper()
	c.send(resptest.Encode(args...))
	return c.reply()
}

func (c client) want(want string, args ...string) {
	c.t.Helper()
	if got := c.do(args...); !strings.Contains(got, want) {
		c.t.Fatalf("%.100s = %.200s, want %s", strings.Join(args, " "), got, want)
	}
}

// load pipelines count commands, and returns how many were refused for lack of memory.
func (c client) load(count int, command func(i int) []string) (refused int) {
	c.t.Helper()
	const batch = 1000
	var out []byte
	for first := 0; first < count; first += batch {
		n := min(batch, count-first)
		out = out[:0]
		for i := range n {
			out = append(out, resptest.Encode(command(first+i)...)...)
		}
		c.send(out)
		for range n {
			if reply := c.reply(); strings.HasPrefix(reply, "-OOM") {
				refused++
			} else if reply[0] == '-' {
				c.t.Fatal(reply)
			}
		}
	}
	return refused
}

// info returns a number that INFO shows.
func (c client) info(section, name string) int64 {
	c.t.Helper()
	_, rest, _ := strings.Cut(c.do("INFO", section), `\n`+name+":")
	digits, _, _ := strings.Cut(rest, `\r`)
	n, err := strconv.ParseInt(digits, 10, 64)
	must(c.t, err)
	return n
}

func wantPeakBelow(t *testing.T, p *testkit.Process, limit int64) {
	t.Helper()
	peak := p.Usage().Peak
	if t.Logf("the process took %d MiB at most", peak/mib); peak > limit {
		t.Errorf("want at most %d MiB", limit/mib)
	}
}
