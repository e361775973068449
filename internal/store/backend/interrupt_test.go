package backend_test

import (
	"context"
	"errors"
	"testing"

	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// cancelledWrite is a namespace whose caller gives up between write and sync.
type cancelledWrite struct {
	backend.Namespace
	cancel func()
}

func (n cancelledWrite) Update(context.Context, int, [][]byte, backend.Op) (backend.Receipt, error) {
	n.cancel()
	return backend.Receipt{Position: 1}, nil
}

func (cancelledWrite) Sync(ctx context.Context, _ backend.Position) error { return ctx.Err() }

func TestAnInterruptionKeepsTheOutcomeOfAWrite(t *testing.T) {
	for cause, want := range map[error]error{backend.ErrInterrupted: nil, context.Canceled: context.Canceled} {
		ctx, cancel := context.WithCancelCause(t.Context())
		err := backend.Run(ctx, cancelledWrite{cancel: func() { cancel(cause) }}, 0, nil, nil)
		if !errors.Is(err, want) {
			t.Errorf("cancelled with %q: got %v, want %v", cause, err, want)
		}
	}
}
