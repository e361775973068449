package middleware_test

import (
	"net/http"
	"testing"

	"github.com/penstock-gateway/penstock/internal/httpx/format"
)

func TestRecordShowsMethodAndPath(t *testing.T) {
	store := newStore(t)
	send(new(orders).behind(store, idemOptions{}), request("PUT", "/orders/a%2Fb?secret=1", "", "Idempotency-Key", "k"))
	record, err := store.Inspect(t.Context(), format.IdempotencyKey("", "", "k"))
	if err != nil || record.Method != http.MethodPut || record.Path != "/orders/a%2Fb" {
		t.Errorf("got %+v, %v", record, err)
	}
}
