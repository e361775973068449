package middleware

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/penstock-gateway/penstock/internal/httpx/gate"
)

// strangerGrace is how long a stranger's request goes on after its client has left.
const strangerGrace = time.Second

// graceFor returns the handler's context, and a nil stop if that is the client's.
// Only the answer tells a made-up key from a real one, so a stranger must not be
// able to prevent it by hanging up.
func graceFor(client context.Context, ruling *gate.Ruling) (ctx context.Context, stop func()) {
	stranger := false
	for i := range ruling.Verdicts {
		stranger = stranger || ruling.Verdicts[i].Stranger()
	}
	if !stranger {
		return client, nil
	}
	ctx, cancel := withDeadlineOf(context.WithoutCancel(client), client)
	unwatch := context.AfterFunc(client, func() {
		if errors.Is(client.Err(), context.Canceled) {
			time.AfterFunc(strangerGrace, cancel)
		}
	})
	return ctx, func() { unwatch(); cancel() }
}

// disown follows a failure in each policy that does not say which statuses count.
// It takes the handler's context: a request that was cut off may have done its work.
func (all limiters) disown(ctx context.Context, ruling *gate.Ruling, status int) {
	for i := range ruling.Verdicts {
		v := &ruling.Verdicts[i]
		m := all[v.Index]
		var err error
		switch {
		case status < http.StatusBadRequest || len(m.CountStatuses) > 0:
		case status == http.StatusUnauthorized:
			err = v.Disown(ctx)
		case ctx.Err() == nil:
			err = v.Doubt(ctx)
		}
		if err != nil {
			m.report(ctx, &v.Subject, LimitCorrectionFailed, "", err)
		}
	}
}
