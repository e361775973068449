package conformance

import (
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

func revocationTests() map[string]func(*suite) {
	return map[string]func(*suite){
		"a token is refused for the rest of its life": tokenStaysRevoked,
		"a subject's cutoff never moves back":         cutoffNeverMovesBack,
	}
}

func (s *suite) refuses(token core.TokenClaims, want bool) {
	s.t.Helper()
	equal(s, "refusing the token", must(s.Revoked(s.ctx, token))(s), want)
}

func tokenStaysRevoked(s *suite) {
	now := new(Clock).Now()
	token := core.TokenClaims{ID: "a", Expires: now.Add(time.Hour)}
	s.refuses(token, false)
	s.is(s.RevokeToken(s.ctx, "a", token.Expires), nil)
	s.is(s.RevokeToken(s.ctx, "a", now.Add(time.Second)), nil)
	s.is(s.RevokeToken(s.ctx, "eternal", time.Time{}), nil)
	s.is(s.RevokeToken(s.ctx, "eternal", now.Add(time.Second)), nil)
	s.refuses(core.TokenClaims{ID: "b", Subject: "a"}, false)
	s.Advance(time.Hour - time.Millisecond)
	s.refuses(token, true)
	s.Advance(24 * time.Hour)
	s.refuses(core.TokenClaims{ID: "a"}, true) // for a clock that was wrong
	s.Advance(time.Millisecond)
	s.refuses(core.TokenClaims{ID: "a"}, false) // the entry is gone
	s.refuses(token, true)                      // yet no verifier's leeway lets the token back in
	s.refuses(core.TokenClaims{ID: "eternal"}, true)
	s.is(s.RevokeToken(s.ctx, "", token.Expires), core.ErrInvalid)
}

func cutoffNeverMovesBack(s *suite) {
	now := new(Clock).Now()
	s.is(s.RevokeSubject(s.ctx, "ann", core.Cutoff{Keep: time.Hour}), nil)
	s.is(s.RevokeSubject(s.ctx, "ann", core.Cutoff{Before: now.Add(-time.Hour), Keep: time.Second}), nil)
	s.Advance(time.Minute)
	s.refuses(core.TokenClaims{Subject: "ann", IssuedAt: now}, true)
	s.refuses(core.TokenClaims{Subject: "ann"}, true)
	s.refuses(core.TokenClaims{Subject: "ann", IssuedAt: now.Add(time.Second)}, false)
	s.refuses(core.TokenClaims{Subject: "bob", IssuedAt: now}, false)
	s.Advance(time.Hour)
	s.refuses(core.TokenClaims{Subject: "ann"}, false)
	s.is(s.RevokeSubject(s.ctx, "ann", core.Cutoff{Before: now.Add(24 * time.Hour)}), core.ErrInvalid)
}
