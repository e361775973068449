package middleware

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// How long a handler may go on after its client has left. Usage in a body comes
// at the end of work that may take long, and be silent for minutes.
const (
	lingerTime      = time.Minute
	bodyLingerTime  = time.Hour
	bodyLingerQuiet = 10 * time.Minute // without a write
)

// A linger hides a client's leaving from a handler that has yet to give its
// usage. Otherwise a client that hung up just before the end would pay only
// the estimate.
type linger struct {
	names   []string        // of the usage headers
	inBody  bool            // usage is awaited in the body too
	ctx     context.Context // the handler's
	cancel  context.CancelFunc
	known   atomic.Bool // the header has given all the usage
	leaving sync.Once
	quiet   atomic.Pointer[time.Timer] // runs once the client has left, if inBody
}

// newLinger returns a linger whose context has the values and the deadline of
// the client's. The caller must call stop.
func newLinger(client context.Context, names []string, inBody bool) (l *linger, stop func()) {
	l = &linger{names: names, inBody: inBody}
	l.ctx, l.cancel = withDeadlineOf(context.WithoutCancel(client), client)
	unwatch := context.AfterFunc(client, func() {
		if errors.Is(client.Err(), context.Canceled) {
			l.clientLeft()
		}
	})
	return l, func() { unwatch(); l.cancel() }
}

func (l *linger) sawHeader(h http.Header) {
	trailers := trailersOf(h, h)
	for _, name := range l.names {
		if h.Get(name) == "" || trailers.Get(name) != "" {
			return
		}
	}
	l.known.Store(true)
}

func (l *linger) clientLeft() {
	if l.known.Load() {
		l.cancel()
		return
	}
	l.leaving.Do(func() {
		if l.inBody {
			l.cancelAfter(bodyLingerTime)
			l.quiet.Store(l.cancelAfter(bodyLingerQuiet))
		} else {
			l.cancelAfter(lingerTime)
		}
	})
}

func (l *linger) cancelAfter(d time.Duration) *time.Timer {
	timer := time.AfterFunc(d, l.cancel)
	context.AfterFunc(l.ctx, func() { timer.Stop() })
	return timer
}

// progress notes that the handler is still writing.
func (l *linger) progress() {
	if quiet := l.quiet.Load(); quiet != nil && l.ctx.Err() == nil {
		quiet.Reset(bodyLingerQuiet)
	}
}

// excuse returns the error of a write, unless it says only that the client has
// left and the handler should go on. A nil linger excuses nothing.
func (l *linger) excuse(err error) error {
	if l == nil || err == nil || errors.Is(err, http.ErrContentLength) || errors.Is(err, http.ErrBodyNotAllowed) ||
		errors.Is(err, http.ErrHijacked) || errors.Is(err, http.ErrNotSupported) {
		return err
	}
	if l.clientLeft(); l.ctx.Err() != nil {
		return err
	}
	return nil
}
