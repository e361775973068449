package policy

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

// maxZones is above the number of IANA zones. One zone has many spellings
// ("Europe//Oslo"), so the names that callers give need a bound.
const maxZones = 1024

// zones remembers the time zones of inline limits, as loading one reads a file.
type zones struct {
	mu     sync.RWMutex
	loaded map[string]*time.Location
}

func (z *zones) load(name string) (*time.Location, error) {
	if name == "" {
		return time.UTC, nil
	}
	if zone := z.known(name); zone != nil {
		return zone, nil
	}
	name = strings.Clone(name)
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, err
	}
	z.mu.Lock()
	defer z.mu.Unlock()
	if z.loaded == nil || len(z.loaded) >= maxZones {
		z.loaded = map[string]*time.Location{}
	}
	z.loaded[name] = zone
	return zone, nil
}

func (z *zones) known(name string) *time.Location {
	z.mu.RLock()
	defer z.mu.RUnlock()
	return z.loaded[name]
}

// validate is [core.ValidateLimits], but does not load a known zone again.
func (z *zones) validate(limits []core.Limit, scratch *[]core.Limit) error {
	if len(limits) > core.MaxLimits || !slices.ContainsFunc(limits, func(l core.Limit) bool { return l.TimeZone != "" }) {
		return core.ValidateLimits(limits)
	}
	checked := append(*scratch, limits...)
	for i := range checked {
		if z.known(checked[i].TimeZone) != nil {
			checked[i].TimeZone = "UTC"
		}
	}
	*scratch = checked[:0]
	return core.ValidateLimits(checked)
}
