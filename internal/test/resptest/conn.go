package resptest

import (
	"bufio"
	"net"
	"strconv"
	"strings"
	"time"
)

// A Client sends one command at a time and never sends one twice. It connects
// when it has to, so it outlives a restart of its server.
type Client struct {
	Addr    string
	Timeout time.Duration // of one call

	conn   net.Conn
	reader *bufio.Reader
}

// Do sends a command and returns its reply as [Read] writes it. An error reply
// is a reply; after any other error the command may or may not have run.
func (c *Client) Do(args ...string) (string, error) {
	reply, err := c.exchange(Encode(args...))
	if err != nil {
		c.Close() // or a late reply would answer the next command
	}
	return reply, err
}

func (c *Client) exchange(command []byte) (string, error) {
	if c.conn == nil {
		conn, err := net.DialTimeout("tcp", c.Addr, c.Timeout)
		if err != nil {
			return "", err
		}
		c.conn, c.reader = conn, bufio.NewReader(conn)
	}
	if err := c.conn.SetDeadline(time.Now().Add(c.Timeout)); err != nil {
		return "", err
	}
	if _, err := c.conn.Write(command); err != nil {
		return "", err
	}
	return Read(c.reader)
}

// Close closes the connection, if there is one.
func (c *Client) Close() {
	if c.conn != nil {
		c.conn.Close()
		c.conn = nil
	}
}

// Fields returns the strings and integers in a reply, in order and without
// their marks. Arrays are flattened, and a null is empty.
func Fields(reply string) []string {
	var fields []string
	for {
		if reply = strings.TrimLeft(reply, "[] "); reply == "" {
			return fields
		}
		if quoted, err := strconv.QuotedPrefix(reply); err == nil {
			text, _ := strconv.Unquote(quoted)
			fields, reply = append(fields, text), reply[len(quoted):]
			continue
		}
		end := strings.IndexAny(reply+" ", "] ")
		word := strings.TrimPrefix(reply[:end], "nil")
		fields, reply = append(fields, strings.TrimLeft(word, ":+")), reply[end:]
	}
}
