package embedded

import "time"

// A pacer cuts background work into time slices with a pause after each. A thread
// that stays busy holds up the requests that the kernel has queued behind it, for
// milliseconds, however little it holds a lock.
//
// A busy runtime ends the pause on time, so the work gets half a processor when
// it has to keep up with traffic. An idle one lets it last a millisecond.
type pacer struct{ began time.Time }

const timeSlice = 200 * time.Microsecond

func newPacer() *pacer { return &pacer{time.Now()} }

// due reports whether the slice is over. A nil pacer never pauses.
func (p *pacer) due() bool { return p != nil && time.Since(p.began) >= timeSlice }

func (p *pacer) pause() {
	time.Sleep(timeSlice)
	p.began = time.Now()
}
