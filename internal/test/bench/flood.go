package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// floodCommand makes this program a flood, so that it shares no scheduler with the tenant that is timed.
const floodCommand = "flood"

// A flood is clients that repeat a request as fast as it is answered, whatever the answer.
type flood struct {
	name      string
	memory    string // of the store
	onValkey  bool
	overRESP  bool
	quietPath string // if the quiet tenant shares a route other than the usual one

	clients int
	lead    int // requests before the quiet tenant is first timed

	// repeat runs one client, which calls sent after each request.
	repeat func(addr string, sent func()) error
}

const noisy = customer + "noisy"

var floods = []flood{
	{name: "records of 1 kB", memory: "32MiB", clients: 16, lead: 25_000, repeat: keyed("/pay?size=1000", noisy)},
	{name: "made-up API keys", memory: "8MiB", clients: 16, lead: 25_000, repeat: repeatHTTP(func(c *http.Client, url string) error {
		return call(c, http.MethodGet, url+"/orders", "X-Api-Key", rand.Text())
	})},
	{name: "answers of 3 MB", memory: "100MiB", clients: 90, lead: 90, repeat: keyed("/pay?size=3000000", noisy)},
	{name: "anonymous 404s", memory: "8MiB", quietPath: "/open/pay", clients: 16, lead: 25_000, repeat: keyed("/open/missing", "")},
	{name: "plain keys", memory: "32MiB", overRESP: true, clients: 16, lead: 10_000, repeat: storing("SET", 10_000, "PX", "3600000")},
	{name: "readers of a 4 MB page", memory: "100MiB", clients: 200, lead: 200, repeat: repeatHTTP(func(c *http.Client, url string) error {
		return call(c, http.MethodGet, url+"/page?size=4000000")
	})},
	{name: "unfinished uploads of 10 MB", memory: "100MiB", clients: 90, lead: 90, repeat: withholding},
	{name: "cache fills of 200 kB on Valkey", memory: "64mb", onValkey: true, overRESP: true, clients: 16, lead: 1000, repeat: storing("FILLPUT", 200_000, "3600000")},
}

// runFlood listens on addr once the lead has been sent. Plan is the address to flood, and that lead.
func runFlood(ctx context.Context, name, addr, plan string) error {
	var target string
	var lead int
	at := slices.IndexFunc(floods, func(f flood) bool { return f.name == name })
	if _, err := fmt.Sscan(plan, &target, &lead); err != nil || at < 0 {
		return errors.Join(err, fmt.Errorf("no flood %q of %q", name, plan))
	}
	sent, failed := make(chan struct{}, lead), make(chan error)
	for range floods[at].clients {
		go func() {
			failed <- floods[at].repeat(target, func() {
				select {
				case sent <- struct{}{}:
				default:
				}
			})
		}()
	}
	go func() {
		for range lead {
			<-sent
		}
		failed <- http.ListenAndServe(addr, nil)
	}()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return nil
	}
}

// call sends a request with the headers that have a value, and fails unless it gets a 200.
func call(client *http.Client, method, url string, headers ...string) error {
	req, err := http.NewRequest(method, url, nil)
	if err != nil {
		return err
	}
	for pair := range slices.Chunk(headers, 2) {
		if pair[1] != "" {
			req.Header.Set(pair[0], pair[1])
		}
	}
	res, err := client.Do(req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK {
		problem, _ := io.ReadAll(res.Body)
		return fmt.Errorf("%s: %s", res.Status, problem)
	}
	buf := readBuffers.Get().(*[256 << 10]byte)
	defer readBuffers.Put(buf)
	_, err = io.CopyBuffer(struct{ io.Writer }{io.Discard}, res.Body, buf[:])
	return err
}

// readBuffers are large, or a flood would spend more on reading a page than the proxy on sending it.
var readBuffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

func repeatHTTP(send func(c *http.Client, url string) error) func(string, func()) error {
	return func(addr string, sent func()) error {
		for client := (&http.Client{Transport: &http.Transport{}}); ; sent() {
			_ = send(client, "http://"+addr) // a flood may be refused
		}
	}
}

func keyed(path, apiKey string) func(string, func()) error {
	return repeatHTTP(func(c *http.Client, url string) error {
		return call(c, http.MethodPost, url+path, "X-Api-Key", apiKey, "Idempotency-Key", rand.Text())
	})
}

// storing writes values of a size to new keys.
func storing(command string, size int, rest ...string) func(string, func()) error {
	value := strings.Repeat("v", size)
	return func(addr string, sent func()) error {
		c, err := dialRESP(addr)
		for out := bufio.NewWriter(c); err == nil; sent() {
			writeCommand(out, append([]string{command, rand.Text(), value}, rest...)...)
			if err = out.Flush(); err == nil {
				_, err = c.replies.ReadString('\n')
			}
		}
		return err
	}
}

// withholding sends all but the last byte of an upload, and another once that is refused.
func withholding(addr string, sent func()) error {
	const size = 10_000_000
	for {
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			return err
		}
		fmt.Fprintf(conn, "POST /pay HTTP/1.1\r\nHost: shop\r\nX-Api-Key: %s\r\nIdempotency-Key: %s\r\nContent-Length: %d\r\n\r\n", noisy, rand.Text(), size)
		_ = conn.SetWriteDeadline(time.Now().Add(10 * time.Second)) // it may have to wait its turn
		_, _ = conn.Write(filler()[:size-1])
		sent()
		_, _ = conn.Read(make([]byte, 1))
		conn.Close()
	}
}

// customer starts the API keys that the shop knows.
const customer = "customer-"

// answerShop is the upstream of the floods.
func answerShop(w http.ResponseWriter, r *http.Request) {
	size, _ := strconv.Atoi(r.URL.Query().Get("size"))
	switch {
	case r.URL.Path == "/open/missing":
		http.NotFound(w, r)
	case r.URL.Path != "/page" && !strings.HasPrefix(r.Header.Get("X-Api-Key"), customer):
		w.WriteHeader(http.StatusUnauthorized)
	default:
		w.Header().Set("Content-Length", strconv.Itoa(size))
		_, _ = w.Write(filler()[:size])
	}
}

var filler = sync.OnceValue(func() []byte {
	b := make([]byte, 10_000_000)
	rand.Read(b)
	return b
})
