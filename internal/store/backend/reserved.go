package backend

import "bytes"

// These start the keys that billing rests on.
const (
	APIKeyPrefix  = "penstock:apikey:"
	MeterPrefix   = "penstock:meter:"
	BalancePrefix = "penstock:balance:"
	AlertPrefix   = "penstock:alert:"
)

// Reserved reports whether key belongs to an API key, a meter, a balance or an
// alert. No call that takes its key from a client may write one, even if it is
// missing: a stranger's value there would break what is stored next.
func Reserved(key []byte) bool {
	for _, prefix := range [...]string{APIKeyPrefix, MeterPrefix, BalancePrefix, AlertPrefix} {
		if bytes.HasPrefix(key, []byte(prefix)) {
			return true
		}
	}
	return false
}
