package keyed

import (
	"net/http"

	"github.com/penstock-gateway/penstock/engine/core"
)

// An Ending is what becomes of a claim whose handler has answered.
type Ending int

// The endings.
const (
	Save    Ending = iota // the answer is stored
	Release               // the key goes back to what it was
	Abandon               // the outcome is unknown
)

// Judge returns the ending for an answer.
func Judge(status int, header http.Header, onUnknown core.OnUnknown, shouldStore func(int, http.Header) bool) Ending {
	switch {
	case onUnknown == core.Retry && status >= 500 && Final(status, header):
		return Abandon
	case !shouldStore(status, header):
		return Release
	case GaveUp(status):
		return Abandon
	}
	return Save
}

// Final reports whether an answer does not ask the client to try again.
func Final(status int, header http.Header) bool {
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusTooEarly, http.StatusTooManyRequests:
		return false
	case http.StatusServiceUnavailable:
		return header.Get("Retry-After") == ""
	}
	return true
}

// GaveUp reports whether the sender of a status gave up on work that may have gone on.
func GaveUp(status int) bool {
	return status == http.StatusRequestTimeout || status == http.StatusBadGateway || status == http.StatusGatewayTimeout
}
