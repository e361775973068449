package usage

import (
	"context"
	"slices"

	"github.com/penstock-gateway/penstock/internal/base/codec"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

const unsavedKey = "penstock:history:unsaved"

// An unsaved is a recorder's stored word that it has counts only in memory. It is
// withdrawn when they are stored, so one that stays shows what a crash has lost.
type unsaved struct {
	recorder int64
	since    int64 // Unix milliseconds
}

func readUnsaved(data []byte) (all []unsaved, err error) {
	in := codec.NewReader(data)
	for in.More() {
		all = append(all, unsaved{in.Int(), in.Int()})
	}
	return all, in.Err()
}

// noteUnsaved gives or withdraws this recorder's word, and drops what is older than any history.
func (r *Recorder) noteUnsaved(some bool) {
	if some == r.noted {
		return
	}
	key := []byte(unsavedKey)
	err := backend.Run(context.Background(), r.system, database, [][]byte{key}, backend.OpFunc(func(tx backend.Tx) error {
		all, err := readUnsaved(tx.Get(key).Data)
		if err != nil {
			return err
		}
		const life = retention + 2*hour
		all = slices.DeleteFunc(all, func(u unsaved) bool { return u.recorder == r.id || u.since < tx.Wall()-life })
		if some {
			all = append(all, unsaved{r.id, tx.Wall()})
			err = tx.Admit(key, backend.String, backend.Lazy)
		}
		var data []byte
		for _, u := range all {
			data = codec.AppendInt(codec.AppendInt(data, u.recorder), u.since)
		}
		if data == nil {
			tx.Delete(key, backend.Lazy)
		} else if err == nil {
			tx.Put(key, backend.Value{Kind: backend.String, Expires: tx.Now() + life, Data: data}, backend.Lazy)
		}
		return err
	}))
	if err == nil { // a store that fails is logged by whoever needs it next
		r.noted = some
	}
}

// lostIn reports whether a recorder that is gone had unsaved counts of the book's hour.
func (r *Recorder) lostIn(b book, all []unsaved) bool {
	now, interval := r.clock().UnixMilli(), r.interval().Milliseconds()
	return slices.ContainsFunc(all, func(u unsaved) bool {
		gone := u.recorder != r.id && (!r.shared || now > u.since+3*interval)
		return gone && (u.since-interval)/hour <= b.hour && b.hour <= (u.since+interval)/hour
	})
}
