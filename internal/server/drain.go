package server

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-gateway/penstock/internal/base/timing"
)

// lastCall is how long the connections of a stopping server still take a request.
const lastCall = 200 * time.Millisecond

// drainHTTP makes srv the endpoint's server. A request that crosses the close of an idle
// connection gets no answer, and its client cannot know that it is safe to repeat. So the
// listener closes first, and for a moment each connection is closed only with an answer.
func (d *endpoint) drainHTTP(srv *http.Server) {
	var (
		stopping atomic.Bool
		open     atomic.Int64
		unused   sync.Map // of the connections that have had no request
		handler  = srv.Handler
	)
	srv.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if stopping.Load() {
			w.Header().Set("Connection", "close")
		}
		handler.ServeHTTP(w, r)
	})
	srv.ConnState = func(conn net.Conn, state http.ConnState) {
		unused.Delete(conn)
		switch state {
		case http.StateNew:
			open.Add(1)
			unused.Store(conn, nil)
		case http.StateClosed, http.StateHijacked:
			open.Add(-1)
		case http.StateActive, http.StateIdle:
		}
	}
	d.serve = srv.Serve
	d.shutdown = func(ctx context.Context) error {
		defer srv.Close()
		stopping.Store(true)
		if d.listener.Close(); open.Load() > 0 {
			timing.Sleep(ctx, lastCall)
		}
		// Shutdown would leave these open for seconds, and drop any request that came on one.
		for conn := range unused.Range {
			conn.(net.Conn).Close()
		}
		if err := srv.Shutdown(ctx); !errors.Is(err, net.ErrClosed) { // which is about the listener
			return err
		}
		return nil
	}
}
