package server_test

import (
	"bufio"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// A restClient calls the HTTP port of a running server.
type restClient struct {
	t      *testing.T
	url    string
	secret string
	client *http.Client
}

func newREST(t *testing.T, s *testkit.Server, config *tls.Config) restClient {
	transport := &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 16}
	t.Cleanup(transport.CloseIdleConnections)
	return restClient{t: t, url: s.URL, client: &http.Client{Transport: transport, Timeout: testkit.Timeout}}
}

func (c restClient) as(secret string) restClient {
	c.secret = secret
	return c
}

// An answer holds the members of every reply that these tests look at.
type answer struct {
	Status int `json:"-"`

	State, Secret, Plan string
	Token               json.Number
	Allowed             bool
	Remaining           int
	Response            struct{ Body string }
}

// try sends a request such as "POST /v1/cache/get".
func (c restClient) try(route, body string, args ...any) (answer, error) {
	method, path, _ := strings.Cut(route, " ")
	req, err := http.NewRequest(method, c.url+path, strings.NewReader(fmt.Sprintf(body, args...)))
	if err != nil {
		return answer{}, err
	}
	req.Header.Set("Content-Type", "application/json")
	if c.secret != "" {
		req.Header.Set("Authorization", "Bearer "+c.secret)
	}
	res, err := c.client.Do(req)
	if err != nil {
		return answer{}, err
	}
	defer res.Body.Close()
	a := answer{Status: res.StatusCode}
	if res.StatusCode != http.StatusNoContent {
		err = json.NewDecoder(res.Body).Decode(&a)
	}
	return a, err
}

func (c restClient) call(status int, route, body string, args ...any) answer {
	c.t.Helper()
	a, err := c.try(route, body, args...)
	if err != nil || a.Status != status {
		c.t.Fatalf("%s: status %d, error %v; want %d", route, a.Status, err, status)
	}
	return a
}

// A respClient sends inline commands to the RESP port.
type respClient struct {
	t    *testing.T
	conn net.Conn
	in   *bufio.Reader
}

func newRESP(t *testing.T, s *testkit.Server, config *tls.Config) respClient {
	t.Helper()
	conn, err := net.Dial("tcp", s.RESP)
	testkit.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	testkit.NoError(t, conn.SetDeadline(time.Now().Add(testkit.Timeout)))
	if config != nil {
		config.ServerName = "localhost"
		return respClient{t: t}.on(tls.Client(conn, config))
	}
	return respClient{t: t}.on(conn)
}

func (c respClient) on(conn net.Conn) respClient {
	c.conn, c.in = conn, bufio.NewReader(conn)
	return c
}

// try returns a bulk string's bytes, or else the first line of the reply.
func (c respClient) try(command string) (string, error) {
	if _, err := io.WriteString(c.conn, command+"\r\n"); err != nil {
		return "", err
	}
	line, err := c.in.ReadString('\n')
	line = strings.TrimSpace(line)
	if err != nil || line[0] != '$' || line == "$-1" {
		return line, err
	}
	size, err := strconv.Atoi(line[1:])
	data := make([]byte, size+2)
	_, readErr := io.ReadFull(c.in, data)
	return string(data[:size]), errors.Join(err, readErr)
}

func (c respClient) call(command, want string) {
	c.t.Helper()
	if got, err := c.try(command); err != nil || !strings.HasPrefix(got, want) {
		c.t.Fatalf("%s: got %q, error %v; want %q", command, got, err, want)
	}
}
