package outbound

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/hold"
)

// keep renews the permit of d until ctx ends or release is called.
func (l *limiter) keep(ctx context.Context, subject core.Subject, d core.Decision) (release func()) {
	renewal := new(hold.Renewal)
	renewal.Start(d.PermitTTL, time.Now(), func() hold.Next {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), hold.CallTimeout)
		defer cancel()
		switch err := l.store.RenewPermit(ctx, subject, d.Permit); {
		case errors.Is(err, core.ErrNotOwner):
			return hold.Never
		case err != nil:
			return hold.Soon
		}
		return hold.OnSchedule
	})
	free := sync.OnceFunc(func() {
		renewal.Stop()
		l.insist(ctx, d.PermitTTL, func(ctx context.Context) error { return l.store.ReleasePermit(ctx, subject, d.Permit) })
	})
	stop := context.AfterFunc(ctx, free)
	return func() {
		stop()
		free()
	}
}

// releaseWith has release called once resp is done, which may be now.
func releaseWith(resp *http.Response, release func()) {
	if resp == nil || resp.Body == nil || resp.Body == http.NoBody {
		release()
		return
	}
	body := &permitBody{resp.Body, release}
	if upgraded, ok := resp.Body.(io.Writer); ok { // as after 101 Switching Protocols
		resp.Body = struct {
			io.ReadCloser
			io.Writer
		}{body, upgraded}
		return
	}
	resp.Body = body
}

// A permitBody releases a permit when it ends or is closed.
type permitBody struct {
	io.ReadCloser
	release func()
}

func (b *permitBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.release()
	}
	return n, err
}

func (b *permitBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}
