package hazards

import (
	"fmt"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestAWrongClockEndsNoRevocationEarly(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ atStart, later, life time.Duration }{
		{atStart: 365 * day, life: time.Hour},
		{atStart: 9 * time.Hour, life: 30 * day},
		{later: 365 * day, life: 30 * day},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			clock := new(clocks)
			token := core.TokenClaims{ID: "a", Expires: clock.wall().Add(c.life)}
			clock.jump(c.atStart)
			store := testkit.Must(engine.Open("", node.Use(start(t, config(nil, clock)).node)))
			clock.jump(c.later)
			if err := store.RevokeToken(t.Context(), token.ID, token.Expires); err != nil {
				t.Fatal(err)
			}
			clock.jump(-c.atStart - c.later)
			clock.pass(c.life - time.Second)
			if !testkit.Must(store.Revoked(t.Context(), token)) {
				t.Error("the token passes again before it has expired")
			}
		})
	}
}
