package main

import (
	"crypto/rand"
	"encoding/json"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/penstock-gateway/penstock/middleware"
)

const (
	catalogTag = "catalog"

	// slowWork stands for a payment provider or a heavy query.
	slowWork = 200 * time.Millisecond

	maxQuantity = 1000
	maxCents    = 100_000_000
)

type product struct {
	SKU   string `json:"sku"`
	Name  string `json:"name"`
	Cents int64  `json:"cents"`
}

type order struct {
	ID       string `json:"id"`
	SKU      string `json:"sku"`
	Quantity int64  `json:"quantity"`
	Cents    int64  `json:"cents"`
}

// A shop keeps its products and orders in memory, where a real one has a database.
type shop struct {
	store store

	mu       sync.Mutex // guards the fields below
	products []product
	orders   map[string][]order // by tenant
}

func newShop(store store) *shop {
	return &shop{
		store:  store,
		orders: make(map[string][]order),
		products: []product{
			{SKU: "valve", Name: "Gate valve", Cents: 4900},
			{SKU: "gauge", Name: "Pressure gauge", Cents: 1850},
			{SKU: "pipe", Name: "Steel pipe", Cents: 1200},
		},
	}
}

// listCatalog names each build with an edition, which shows how rarely it runs.
func (s *shop) listCatalog(w http.ResponseWriter, _ *http.Request) {
	s.mu.Lock()
	products := slices.Clone(s.products)
	s.mu.Unlock()

	time.Sleep(slowWork)
	reply(w, http.StatusOK, map[string]any{"edition": rand.Text(), "products": products})
}

func (s *shop) setPrice(w http.ResponseWriter, r *http.Request) {
	var price struct{ Cents int64 }
	if !decode(w, r, &price) {
		return
	}
	if price.Cents < 1 || price.Cents > maxCents {
		http.Error(w, "cents must be from 1 to 100000000", http.StatusBadRequest)
		return
	}
	if !s.withProduct(chi.URLParam(r, "sku"), func(p *product) { p.Cents = price.Cents }) {
		http.NotFound(w, r)
		return
	}
	// Purge after the write: a build that read the old price is then discarded.
	if err := middleware.InvalidateTags(r.Context(), s.store, catalogTag); err != nil {
		slog.Error("the catalog was not purged", "error", err)
		http.Error(w, "the price is set, but the catalog may not show it: try again", http.StatusServiceUnavailable)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

// createOrder knows nothing of retries. The middleware runs it once for each key.
func (s *shop) createOrder(w http.ResponseWriter, r *http.Request) {
	var o order
	if !decode(w, r, &o) {
		return
	}
	known := s.withProduct(o.SKU, func(p *product) { o.Cents = p.Cents * o.Quantity })
	if !known || o.Quantity < 1 || o.Quantity > maxQuantity {
		http.Error(w, "give a sku from the catalog and a quantity from 1 to 1000", http.StatusBadRequest)
		return
	}
	time.Sleep(slowWork)
	o.ID = rand.Text()

	tenant, _ := middleware.Identity(r.Context())
	s.mu.Lock()
	s.orders[tenant] = append(s.orders[tenant], o)
	s.mu.Unlock()

	w.Header().Set("Location", "/orders/"+o.ID)
	reply(w, http.StatusCreated, o)
}

func (s *shop) listOrders(w http.ResponseWriter, r *http.Request) {
	reply(w, http.StatusOK, s.ordersOf(r))
}

func (s *shop) getOrder(w http.ResponseWriter, r *http.Request) {
	for _, o := range s.ordersOf(r) {
		if o.ID == chi.URLParam(r, "id") {
			reply(w, http.StatusOK, o)
			return
		}
	}
	http.NotFound(w, r)
}

func (s *shop) ordersOf(r *http.Request) []order {
	tenant, _ := middleware.Identity(r.Context())
	s.mu.Lock()
	defer s.mu.Unlock()
	return append([]order{}, s.orders[tenant]...)
}

func (s *shop) quote(w http.ResponseWriter, _ *http.Request) {
	reply(w, http.StatusOK, map[string]any{"shipping_cents": 750})
}

// withProduct calls use under the lock, and reports whether the product exists.
func (s *shop) withProduct(sku string, use func(*product)) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.products, func(p product) bool { return p.SKU == sku })
	if i >= 0 {
		use(&s.products[i])
	}
	return i >= 0
}

func decode(w http.ResponseWriter, r *http.Request, into any) bool {
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<16)).Decode(into)
	if err != nil {
		http.Error(w, "the body is not the expected JSON: "+err.Error(), http.StatusBadRequest)
	}
	return err == nil
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // a client that has left needs no answer
}
