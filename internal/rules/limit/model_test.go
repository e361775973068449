package limit_test

import (
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
)

// A model states an algorithm as its definition does, in numbers without bounds
// and with no formula for waits.
type model interface {
	inUse(now int64) *big.Int
	add(now, n int64)
}

type windowModel struct {
	sliding        bool
	period, start  int64
	used, previous int64
	opened         bool
}

func (m windowModel) at(now int64) windowModel {
	switch windows := (now - m.start) / m.period; {
	case m.opened && windows == 0:
	case m.opened && windows == 1 && m.sliding:
		m.start, m.previous, m.used = m.start+m.period, m.used, 0
	default:
		m.start, m.previous, m.used, m.opened = now, 0, 0, true
	}
	return m
}

func (m *windowModel) inUse(now int64) *big.Int {
	w := m.at(now)
	n := new(big.Int).Mul(big.NewInt(w.previous), big.NewInt(w.period-(now-w.start)))
	return n.Add(n.Div(n, big.NewInt(w.period)), big.NewInt(w.used))
}

func (m *windowModel) add(now, n int64) {
	*m = m.at(now)
	if m.used += n; m.used < 0 {
		m.used, m.previous = 0, max(0, m.previous+m.used)
	}
}

// bucketModel keeps the time at which the bucket is full, in 1/refill ms.
type bucketModel struct {
	refill, period *big.Int
	full           big.Int
}

func (m *bucketModel) scaled(now int64) *big.Int { return new(big.Int).Mul(big.NewInt(now), m.refill) }

func (m *bucketModel) inUse(now int64) *big.Int {
	surplus := new(big.Int).Sub(m.scaled(now), &m.full)
	if surplus.Sign() > 0 {
		return new(big.Int)
	}
	return surplus.Neg(surplus.Div(surplus, m.period)) // Div rounds down, so this rounds up
}

func (m *bucketModel) add(now, n int64) {
	if m.full.Cmp(m.scaled(now)) < 0 {
		m.full.Set(m.scaled(now))
	}
	m.full.Add(&m.full, new(big.Int).Mul(big.NewInt(n), m.period))
}

// upTo returns 1 to most, with every magnitude as likely and the top included.
func upTo(rng *rand.Rand, most int64) int64 {
	return min(1+rng.Int64N(1<<rng.IntN(57)), most)
}

func TestAgainstModel(t *testing.T) {
	for seed := range uint64(900) {
		rng := rand.New(rand.NewPCG(seed, 0))
		r := limit.Rule{
			Algorithm: limit.Algorithm(1 + seed%3),
			Capacity:  upTo(rng, core.MaxCount),
			Refill:    upTo(rng, core.MaxCount),
			Period:    min(1+rng.Int64N(1<<rng.IntN(44)), core.MaxDuration.Milliseconds()),
		}
		var m model = &windowModel{sliding: r.Algorithm == limit.Sliding, period: r.Period}
		if r.Algorithm == limit.Bucket {
			m = &bucketModel{refill: big.NewInt(r.Refill), period: big.NewInt(r.Period)}
		}
		compare(t, seed, rng, r, m)
	}
}

// compare keeps the counter only when it was charged, and only until it
// expires, as a back end does.
func compare(t *testing.T, seed uint64, rng *rand.Rand, r limit.Rule, m model) {
	var stored limit.Counter
	var expires int64
	now := int64(1_800_000_000_000)
	for step := range 60 {
		at, c, cost := limit.Time{Now: now}, stored, upTo(rng, r.Capacity)
		if now >= expires {
			c = limit.Counter{}
		}
		c.Advance(r, at)
		if got, want := c.InUse(at), m.inUse(now); want.Cmp(big.NewInt(got)) != 0 {
			t.Fatalf("seed %d step %d: %+v has %d in use, want %d", seed, step, r, got, want)
		}

		fits := func(wait int64) bool { return m.inUse(now+wait).Cmp(big.NewInt(r.Capacity-cost)) <= 0 }
		wait := c.Wait(r, at, cost)
		if wait < limit.Forever && !fits(wait) || wait > 0 && fits(wait-1) {
			t.Fatalf("seed %d step %d: %+v: %d is not the least wait for %d from %+v", seed, step, r, wait, cost, c)
		}

		if correct := rng.IntN(5) == 0; correct || wait == 0 {
			if correct && rng.IntN(2) == 0 {
				cost = -cost
			}
			c.Add(cost)
			m.add(now, cost)
			if stored, expires = c, c.Expires(r, at); expires-now == limit.Forever {
				return // past what a key's life can express
			}
		}
		now += []int64{0, 1, wait, max(wait-1, 0), rng.Int64N(r.Period), rng.Int64N(3 * r.Period)}[rng.IntN(6)]
	}
}

func TestDebtSaturates(t *testing.T) {
	for _, algorithm := range []limit.Algorithm{limit.Fixed, limit.Sliding, limit.Bucket} {
		r := limit.Rule{Algorithm: algorithm, Capacity: 1, Refill: 1, Period: core.MaxDuration.Milliseconds()}
		var c limit.Counter
		c.Advance(r, limit.Time{})
		for range 2000 {
			c.Add(core.MaxCount)
		}
		if wait := c.Wait(r, limit.Time{}, 1); c.Used != limit.MaxUsed || wait < r.Period || wait > limit.Forever {
			t.Errorf("algorithm %d: used %d, wait %d", algorithm, c.Used, wait)
		}
	}
}

// Steady calls must neither lose parts of a token nor gain a new burst.
func TestBucketUnderSteadyCalls(t *testing.T) {
	for _, tc := range []struct{ size, period, every, until, want int64 }{
		{10, 30_000, 1000, 60_000, 29},
		{3, 1000, 100, 10_000, 32},
	} {
		r := limit.Rule{Algorithm: limit.Bucket, Capacity: tc.size, Refill: tc.size, Period: tc.period}
		var c limit.Counter
		var admitted int64
		for at := (limit.Time{}); at.Now < tc.until; at.Now += tc.every {
			if c.Advance(r, at); c.Wait(r, at, 1) == 0 {
				c.Add(1)
				admitted++
			}
		}
		if admitted != tc.want {
			t.Errorf("%+v admitted %d", tc, admitted)
		}
	}
}
