package rest

import (
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// Middleware that speaks REST logs only the detail, so that must name the cause.
func TestAnUnknownPolicyIsNamed(t *testing.T) {
	store := testkit.Must(engine.Open(""))
	defer store.Close()
	_, err := store.Check(t.Context(), core.Subject{Policy: "apy", Tenant: "acme"}, core.Charge{})
	if detail := problemOf(err).Detail; !strings.Contains(detail, `policy "apy"`) {
		t.Errorf("the detail is %q", detail)
	}
}
