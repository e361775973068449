package share

// Fading estimates the bytes of values of which nobody says when they expire. They fade
// evenly until the last value does. Under steady traffic that comes to what is really held.
type Fading struct{ bytes, at, until int64 }

// Held returns the estimate.
func (f *Fading) Held(now int64) int64 {
	if now >= f.until {
		return 0
	}
	return f.bytes - int64(float64(f.bytes)*float64(max(now-f.at, 0))/float64(f.until-f.at))
}

// Add counts bytes, which may be negative, for a value that expires at until.
func (f *Fading) Add(bytes, now, until int64) {
	// It fades only once a whole byte has, or frequent writes would stop it.
	if held := f.Held(now); held != f.bytes || held == 0 {
		f.bytes, f.at = held, now
	}
	f.bytes, f.until = max(f.bytes+bytes, 0), max(f.until, until, f.at+1)
}
