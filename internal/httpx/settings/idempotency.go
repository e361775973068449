package settings

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

// Idempotency is the plain part of middleware.IdempotencyOptions.
type Idempotency struct {
	Required, NoFingerprint                  bool
	Retention, Lock, Wait, Timeout, SaveWait time.Duration
	OnUnknown                                core.OnUnknown
	Methods, CredentialHeaders               []string
	MaxRequestSize, MaxResponseSize          int64

	KeyHeader, KeyPointer string // for Key; at most one is set
	OnlySuccess           bool   // for ShouldStore
	ReleaseOn             []int  // likewise, unless it is nil

	Resolve, ResolverName string // for Resolver; the first is a path of the upstream
}

// ActsOn returns the methods that are replayed.
func (o Idempotency) ActsOn() []string {
	if len(o.Methods) == 0 {
		return []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}
	}
	return slices.Clone(o.Methods)
}

// Validate reports the first wrong setting. keyErr is what is wrong with the
// source of the key, if anything is.
func (o Idempotency) Validate(keyErr error) error {
	if err := cmp.Or(
		CheckDuration("retention", o.Retention, core.MaxRetention),
		CheckDuration("lock", o.Lock, cmp.Or(o.Retention, core.DefaultRetention)),
		CheckDuration("wait", o.Wait, core.MaxRetention),
		CheckDuration("timeout", o.Timeout, time.Hour),
		CheckDuration("save_wait", o.SaveWait, time.Hour),
		CheckTokens("methods", o.Methods...),
		CheckTokens("credential_headers", o.CredentialHeaders...),
		keyErr,
	); err != nil {
		return err
	}
	switch {
	case o.OnUnknown != "" && o.OnUnknown != core.Hold && o.OnUnknown != core.Retry:
		return invalid("on_unknown", "must be hold or retry")
	case o.Resolve != "" && o.OnUnknown == core.Retry:
		return invalid("resolve", "would never be asked, since on_unknown is retry")
	case o.Resolve == "" && o.ResolverName != "":
		return invalid("resolver_name", "needs resolve")
	case slices.ContainsFunc(o.Methods, func(m string) bool { return m != strings.ToUpper(m) }):
		return invalid("methods", "must be in upper case")
	case slices.Contains(o.Methods, http.MethodHead):
		return invalid("methods", "must not include HEAD, whose answer has no body to store")
	case o.MaxRequestSize < 0 || o.MaxRequestSize > 1<<30:
		return invalid("max_request_size", "must be from 0 to 1 GiB")
	case o.MaxResponseSize < 0 || o.MaxResponseSize > core.MaxResultSize:
		return invalid("max_response_size", fmt.Sprintf("must be from 0 to %d", core.MaxResultSize))
	}
	return nil
}

// ParsePointer returns the steps of the RFC 6901 pointer to a key.
func ParsePointer(pointer string) ([]string, error) {
	escapes := strings.Count(pointer, "~0") + strings.Count(pointer, "~1")
	if !strings.HasPrefix(pointer, "/") || strings.Count(pointer, "~") != escapes {
		return nil, invalid("key", `must be a JSON pointer such as "/data/id"`)
	}
	steps := strings.Split(pointer[1:], "/")
	unescape := strings.NewReplacer("~1", "/", "~0", "~")
	for i, step := range steps {
		steps[i] = unescape.Replace(step)
	}
	return steps, nil
}
