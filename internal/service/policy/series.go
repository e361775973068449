package policy

import (
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/retry"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// series is what an operation knows of its [retry.Serial]. The marker of a
// series has the last number where that of a charge ID has a permit.
type series struct {
	retry.Serial
	key  []byte // nil without a serial
	slot slot
}

// cutSerial takes the serial out of a correction's ID.
func (op *Op) cutSerial() {
	if op.series = (series{}); op.Action == Adjust {
		op.series.Serial, op.Charge.ID = retry.CutSerial(op.Charge.ID)
	}
}

// hasLanded reports whether the op's correction, or a later one of its series, has been made.
func (op *Op) hasLanded(tx backend.Tx) (bool, error) {
	s := &op.series
	if s.key == nil {
		return false, nil
	}
	v, err := op.get(tx, s.key, &s.slot)
	if err != nil || v.Kind == backend.None {
		return false, err
	}
	last, err := readMarker(v.Data)
	return int64(last) >= s.Number, err
}

func (op *Op) admitSeries(tx backend.Tx, d backend.Durability) error {
	if op.series.key == nil {
		return nil
	}
	return op.place(tx, op.series.key, &op.series.slot, op.markerStanding(), d == backend.Synced, d)
}

func (op *Op) writeSeries(tx backend.Tx, d backend.Durability) {
	if s := &op.series; s.key != nil {
		data := appendMarker(tx.Scratch(), core.Token(s.Number))
		op.put(tx, s.key, &s.slot, backend.Value{Kind: backend.Counter, Expires: op.time.Now + op.seriesLife().Milliseconds(), Data: data}, d)
	}
}

// seriesLife outlasts the repeats of a correction, which go on for longer where money is at stake.
func (op *Op) seriesLife() time.Duration {
	if op.metered() || op.policy != nil && slices.ContainsFunc(op.policy.Limits, func(l core.Limit) bool { return l.Algorithm == core.Balance }) {
		return retry.MeterIDLife
	}
	return retry.CorrectionIDLife
}
