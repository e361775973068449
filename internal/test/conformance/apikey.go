package conformance

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

func apiKeyTests() map[string]func(*suite) {
	return map[string]func(*suite){
		"an API key works until its tenant revokes it": apiKeyWorksUntilRevoked,
		"a rotated API key works for the stated time":  rotatedAPIKeyRetires,
		"an API key is imported once":                  apiKeyIsImportedOnce,
		"API keys are listed in pages":                 apiKeysArePaged,
	}
}

func (s *suite) verifying(secret string, want error) {
	s.t.Helper()
	_, err := s.VerifyAPIKey(s.ctx, secret)
	s.is(err, want)
}

func (s *suite) apiKeysOf(tenant string, pageSize int) (all []core.APIKey) {
	s.t.Helper()
	for after := ""; ; {
		keys, next, err := s.ListAPIKeys(s.ctx, tenant, after, pageSize)
		s.is(err, nil)
		if all, after = append(all, keys...), next; next == "" {
			return all
		}
	}
}

func apiKeyWorksUntilRevoked(s *suite) {
	made := must(s.CreateAPIKey(s.ctx, core.NewAPIKey{Tenant: "a}me", Name: "ci", Caller: "ann", Scopes: []string{"read", "write"}}))(s)
	equal(s, "the prefix", made.Prefix, made.Secret[:len("psak_123456")])
	equal(s, "the last use of a new key", s.apiKeysOf("a}me", 9)[0].LastUsed, time.Time{})
	key := must(s.VerifyAPIKey(s.ctx, made.Secret))(s)
	equal(s, "the key", fmt.Sprint(key.ID, key.Tenant, key.Caller, key.Scopes, key.Secret), made.ID+"a}meann[read write]")
	listed := s.apiKeysOf("a}me", 9)[0]
	equal(s, "the listed secret", listed.Secret, "")
	equal(s, "the last use", listed.LastUsed, new(Clock).Now())
	s.verifying(made.Secret+"x", core.ErrUnknownAPIKey)
	s.verifying(fmt.Sprintf("%x", sha256.Sum256([]byte(made.Secret))), core.ErrUnknownAPIKey)

	for _, other := range [][2]string{{"other", made.ID}, {"a}me", "key_"}, {"a}me", made.ID + "0"}} {
		s.is(s.RevokeAPIKey(s.ctx, other[0], other[1]), core.ErrUnknownAPIKey)
	}
	s.verifying(made.Secret, nil)
	s.is(s.RevokeAPIKey(s.ctx, "a}me", made.ID), nil)
	s.verifying(made.Secret, core.ErrUnknownAPIKey)
	s.is(s.RevokeAPIKey(s.ctx, "a}me", made.ID), core.ErrUnknownAPIKey)
	equal(s, "the keys left", len(s.apiKeysOf("a}me", 9)), 0)
}

func rotatedAPIKeyRetires(s *suite) {
	now := new(Clock).Now()
	old := must(s.CreateAPIKey(s.ctx, core.NewAPIKey{Tenant: "acme", Name: "ci", Expires: now.Add(24 * time.Hour)}))(s)
	must(s.RotateAPIKey(s.ctx, "acme", old.ID, time.Hour))(s)
	again := must(s.RotateAPIKey(s.ctx, "acme", old.ID, 2*time.Hour))(s)
	equal(s, "the successor's caller", again.Caller, old.ID)
	equal(s, "the successor's expiry", again.Expires, old.Expires)
	equal(s, "the old key's expiry", s.apiKeysOf("acme", 9)[0].Expires, now.Add(time.Hour))
	s.Advance(time.Hour)
	s.verifying(old.Secret, core.ErrUnknownAPIKey)
	s.verifying(again.Secret, nil)
	last := must(s.RotateAPIKey(s.ctx, "acme", again.ID, 0))(s)
	s.verifying(again.Secret, core.ErrUnknownAPIKey)
	s.Advance(23 * time.Hour)
	s.verifying(last.Secret, core.ErrUnknownAPIKey)
	_, err := s.RotateAPIKey(s.ctx, "other", last.ID, 0)
	s.is(err, core.ErrUnknownAPIKey)
}

func apiKeyIsImportedOnce(s *suite) {
	digest := fmt.Sprintf("%X", sha256.Sum256([]byte("old secret")))
	exists := race(s, 4, func() (bool, error) {
		_, err := s.CreateAPIKey(s.ctx, core.NewAPIKey{Tenant: "acme", Name: "old", SHA256: digest})
		if errors.Is(err, core.ErrAPIKeyExists) {
			return true, nil
		}
		return false, err
	})
	equal(s, "the imports that passed", exists[false], 1)
	_, err := s.CreateAPIKey(s.ctx, core.NewAPIKey{Tenant: "other", Name: "old", SHA256: digest})
	s.is(err, core.ErrAPIKeyExists)
	equal(s, "the tenant", must(s.VerifyAPIKey(s.ctx, "old secret"))(s).Tenant, "acme")
	for _, wrong := range []core.NewAPIKey{
		{Tenant: "acme"}, {Tenant: "acme ", Name: "n"}, {Tenant: "acme", Name: "n", Caller: "a\r\nb"},
		{Tenant: "acme", Name: "n", Scopes: []string{"a b"}}, {Tenant: "acme", Name: "n", SHA256: strings.Repeat("0g00", 16)},
		{Tenant: "acme", Name: "n", Expires: new(Clock).Now()}, {Tenant: "acme", Name: "n", Expires: time.Unix(0, 0)},
		{Tenant: "acme", Name: "n", SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte("short"))), Prefix: "short"},
	} {
		_, err := s.CreateAPIKey(s.ctx, wrong)
		s.is(err, core.ErrInvalid)
	}
	equal(s, "the keys", len(s.apiKeysOf("acme", 9)), 1)
}

func apiKeysArePaged(s *suite) {
	const count = 70
	made := race(s, count, func() (string, error) {
		key, err := s.CreateAPIKey(s.ctx, core.NewAPIKey{Tenant: "acme", Name: "n"})
		return key.ID, err
	})
	listed := s.apiKeysOf("acme", 30)
	equal(s, "the keys listed", len(listed), count)
	for _, key := range listed {
		delete(made, key.ID)
	}
	equal(s, "the keys not listed", len(made), 0)
	s.is(s.RevokeAPIKey(s.ctx, "acme", listed[count-1].ID), nil)
	equal(s, "the keys left", len(s.apiKeysOf("acme", 1000)), count-1)
}
