package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"
)

const waiters = 10_000

func waiterRows() []row {
	return []row{{
		name: "Last of 10,000 waiters in four processes", beside: "nginx `proxy_cache_lock`",
		unit: milliseconds, target: 1, cold: true,
		ours: stampede(1, func(l *lab, origin string) (proxies []*process) {
			server := l.startPenstock()
			for range 4 {
				proxies = append(proxies, l.startProxy(origin, "--server", server.addr))
			}
			return proxies
		}),
		theirs: stampede(waiters/100, func(l *lab, origin string) []*process { return []*process{l.startNginx(origin, 4)} }),
	}}
}

// stampede sends all the requests for a cold page, then lets the origin answer,
// and measures from there to the last response. More than mostLoads fails the
// run; nginx is allowed some, as its lock does let a few through.
func stampede(mostLoads int32, start func(l *lab, origin string) []*process) side {
	return afresh(func(l *lab) (sample, error) {
		var loads atomic.Int32
		release := make(chan struct{})
		origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			loads.Add(1)
			<-release
			answerPage(w, r)
		}))
		defer origin.Close()

		proxies := start(l, origin.Listener.Addr().String())
		answers := make(chan error, waiters)
		for i := 0; i < waiters && l.err == nil; i++ {
			conn, err := net.Dial("tcp", proxies[i%len(proxies)].addr)
			if l.check(err); err == nil {
				defer conn.Close()
				go func() { answers <- fetch(conn) }()
			}
		}
		// nginx looks every 500 ms, so the release must not keep step with it.
		time.Sleep(1500*time.Millisecond + rand.N(500*time.Millisecond))
		released := time.Now()
		close(release)
		for i := 0; i < waiters && l.err == nil; i++ {
			l.check(<-answers)
		}
		took := time.Since(released)
		if n := loads.Load(); n > mostLoads {
			return sample{}, fmt.Errorf("the origin was asked %d times", n)
		}
		return sample{value: took.Seconds() * 1000}, nil
	})
}

func fetch(conn net.Conn) error {
	_, err := io.WriteString(conn, "GET /page HTTP/1.1\r\nHost: shop.example\r\n\r\n")
	if err = errors.Join(err, conn.SetDeadline(time.Now().Add(time.Minute))); err != nil {
		return err
	}
	response, err := http.ReadResponse(bufio.NewReaderSize(conn, 2*len(page)), nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if n, err := io.Copy(io.Discard, response.Body); err != nil || response.StatusCode != http.StatusOK || int(n) != len(page) {
		return errors.Join(err, fmt.Errorf("a waiter got %s with %d bytes", response.Status, n))
	}
	return nil
}
