package main

import (
	"net/http/httptest"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/scenario"
)

func TestShopOnTheEmbeddedEngine(t *testing.T) {
	store, err := openStore(t.Context(), t.TempDir(), "")
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	server := httptest.NewServer(newShop(store).routes())
	defer server.Close()

	scenario.Shop(t, server.URL)
}
