package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
)

// A respConn sends inline commands whose replies are no arrays.
type respConn struct {
	net.Conn
	replies *bufio.Reader
}

func dialRESP(addr string) (respConn, error) {
	conn, err := net.Dial("tcp", addr)
	return respConn{conn, bufio.NewReader(conn)}, err
}

func (c respConn) send(command string) { _, _ = c.Write([]byte(command + "\r\n")) } // receive meets the error

func (c respConn) receive() (string, error) {
	line, err := c.replies.ReadString('\n')
	switch {
	case err != nil:
		return "", err
	case line[0] == ':', line[0] == '+':
		return strings.TrimSpace(line[1:]), nil
	}
	size, err := strconv.Atoi(strings.TrimSpace(line[1:]))
	if err != nil || line[0] != '$' || size < 0 {
		return "", fmt.Errorf("the server answered %q", line)
	}
	text := make([]byte, size+len("\r\n"))
	_, err = io.ReadFull(c.replies, text)
	return string(text[:size]), err
}
