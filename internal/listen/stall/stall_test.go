package stall_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/internal/listen/stall"
)

// pipes is a listener in memory, so that a minute takes no time.
type pipes chan net.Conn

func (p pipes) Addr() net.Addr { return &net.TCPAddr{} }
func (p pipes) Close() error   { close(p); return nil }

func (p pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	p <- server
	return client, nil
}

// exchange runs handler for one request on each protocol, and checks its error.
func exchange(t *testing.T, fails bool, upload func(io.WriteCloser), download func(io.Reader), handler func(http.ResponseWriter, *http.Request) error) {
	for _, name := range []string{"HTTP1", "HTTP2"} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var protocols http.Protocols
				protocols.SetHTTP1(name == "HTTP1")
				protocols.SetUnencryptedHTTP2(name == "HTTP2")
				listener, result := make(pipes), make(chan error, 1)
				inner := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { result <- handler(w, r) })
				server := &http.Server{Protocols: &protocols, Handler: stall.Streams(stall.Bodies(inner, stall.Timeout), stall.Timeout)}
				go func() { _ = server.Serve(stall.Listener(listener, stall.Timeout)) }()
				defer server.Close()

				body, sending := io.Pipe()
				defer sending.Close()
				go upload(sending)
				go func() {
					client := http.Client{Transport: &http.Transport{
						Protocols: &protocols, DialContext: listener.dial, HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10},
					}}
					if res, err := client.Post("http://pipe/", "", body); err == nil {
						download(res.Body)
						<-t.Context().Done()
						res.Body.Close()
					}
				}()
				select {
				case err := <-result:
					if (err != nil) != fails {
						t.Errorf("the handler got %v", err)
					}
				case <-time.After(time.Hour):
					t.Error("the handler is still waiting")
				}
				time.Sleep(time.Hour) // for the client to finish
			})
		})
	}
}

func noUpload(w io.WriteCloser) { w.Close() }
func noDownload(io.Reader)      {}

func echoLater(w http.ResponseWriter, r *http.Request) error {
	time.Sleep(3 * stall.Timeout) // the server's own delays are not the client's
	if _, err := io.ReadAll(r.Body); err != nil {
		return err
	}
	_, _ = r.Body.Read(make([]byte, 1)) // as a transport does, past the end
	time.Sleep(3 * stall.Timeout)
	_, err := w.Write(bytes.Repeat([]byte("x"), 1<<20))
	return errors.Join(err, r.Context().Err())
}

func TestAClientThatStopsSendingIsDropped(t *testing.T) {
	exchange(t, true, func(w io.WriteCloser) { _, _ = w.Write([]byte("half")) }, noDownload, echoLater)
}

func TestAClientThatStopsReadingIsDropped(t *testing.T) {
	exchange(t, true, noUpload, noDownload, echoLater)
}

func TestASlowClientIsServed(t *testing.T) {
	exchange(t, false, func(w io.WriteCloser) {
		for range 10 {
			_, _ = w.Write([]byte("some"))
			time.Sleep(stall.Timeout * 2 / 3)
		}
		w.Close()
	}, func(r io.Reader) {
		for err := error(nil); err == nil; time.Sleep(stall.Timeout / 3) {
			_, err = io.CopyN(io.Discard, r, 64<<10)
		}
	}, echoLater)
}
