package config

// Tracing says how the proxy starts a trace for a request that has none. The zero
// value starts one for each, and marks it as sampled.
type Tracing struct {
	Off       bool
	Unsampled float64 // the share of new traces that is not marked
}

func tracingShape(t *Tracing) shape {
	var on bool
	var sampled float64
	return object(
		optional("sample", share(&sampled).then(func(place) { t.Unsampled = 1 - sampled }), "The share of new traces that is marked as sampled. The default is 100%."),
	).or(boolean(&on).then(func(place) { t.Off = !on }))
}
