package retry

import (
	"crypto/rand"
	"strconv"
	"strings"
	"sync"
)

// A store cannot keep an ID of every correction for as long as one may be repeated.
// So corrections are numbered in series, each of which has one under way at a
// time, and the store keeps only the last number that it has seen of a series.

const serialPrefix = "penstock:"

// A Serial is the place of a correction in a series. The zero value is none.
type Serial struct {
	Series string
	Number int64
}

// idle has the last serials of the series that are free. It is a stack, so that few are in use.
var idle struct {
	sync.Mutex
	serials []Serial
}

// NextSerial returns a serial whose series is the caller's until it calls [Serial.Landed].
func NextSerial() Serial {
	idle.Lock()
	defer idle.Unlock()
	n := len(idle.serials) - 1
	if n < 0 {
		return Serial{rand.Text(), 1}
	}
	last := idle.serials[n]
	idle.serials = idle.serials[:n]
	return Serial{last.Series, last.Number + 1}
}

// Landed says that the store has the correction, so the series can go on.
func (s Serial) Landed() {
	idle.Lock()
	defer idle.Unlock()
	idle.serials = append(idle.serials, s)
}

// ID returns the ID of a correction with this serial, and with a charge ID that may be empty.
func (s Serial) ID(chargeID string) string {
	return serialPrefix + s.Series + ":" + strconv.FormatInt(s.Number, 10) + ":" + chargeID
}

// CutSerial is the reverse of [Serial.ID]. Any other ID is all charge ID.
func CutSerial(id string) (s Serial, chargeID string) {
	rest, marked := strings.CutPrefix(id, serialPrefix)
	if !marked {
		return Serial{}, id
	}
	series, rest, _ := strings.Cut(rest, ":")
	digits, chargeID, whole := strings.Cut(rest, ":")
	number, err := strconv.ParseInt(digits, 10, 64)
	if !whole || err != nil || number < 1 {
		return Serial{}, id
	}
	return Serial{series, number}, chargeID
}
