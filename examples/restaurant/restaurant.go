package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

	_ "modernc.org/sqlite" // the driver

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/middleware"
)

// A store is the embedded engine or the client of a server.
type store interface {
	core.Replays
	core.Cache
	core.Leases
	core.Enqueuer
	core.Jobs
	core.Events
	core.Revocations
	Close() error
}

type restaurant struct {
	db       *sql.DB
	store    store
	password string
	secret   []byte
	relayGap time.Duration // between two looks at the outbox

	ordered chan struct{}   // tells the relay to look now
	closing context.Context // ends the event streams
}

func (r *restaurant) routes() http.Handler {
	staff := func(h http.Handler) http.Handler {
		return r.authenticate(middleware.Revocation(r.store, claimsOf)(h))
	}
	mux := http.NewServeMux()
	mux.Handle("GET /menu", middleware.Cache(r.store, 10*time.Minute)(handler(r.showMenu)))
	mux.Handle("POST /login", handler(r.logIn))
	mux.Handle("POST /logout", staff(handler(r.logOut)))
	mux.Handle("PUT /menu/{dish}", staff(handler(r.setPrice)))
	mux.Handle("POST /branches/{branch}/orders", staff(middleware.Idempotency(r.store)(handler(r.placeOrder))))
	mux.Handle("GET /branches/{branch}/orders", staff(handler(r.listOrders)))
	mux.Handle("GET /branches/{branch}/events", staff(handler(r.streamEvents)))
	mux.Handle("POST /orders/{id}/serve", staff(middleware.Lock(r.store, "order:{id}")(handler(r.serveOrder))))
	return mux
}

const schema = `
CREATE TABLE IF NOT EXISTS menu (dish TEXT PRIMARY KEY, cents INTEGER NOT NULL);
INSERT OR IGNORE INTO menu VALUES ('soup', 650), ('risotto', 1400);

CREATE TABLE IF NOT EXISTS orders (
	id     TEXT PRIMARY KEY,
	branch TEXT NOT NULL,
	dish   TEXT NOT NULL,
	state  TEXT NOT NULL DEFAULT 'placed' -- then ready, then served
);
CREATE TABLE IF NOT EXISTS outbox (
	order_id TEXT PRIMARY KEY REFERENCES orders,
	state    TEXT NOT NULL DEFAULT 'pending', -- then processing, then published or failed
	attempts INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX IF NOT EXISTS outbox_by_state ON outbox (state);`

func openDatabase(ctx context.Context, dir string) (*sql.DB, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	file := url.PathEscape(filepath.Join(dir, "restaurant.db"))
	db, err := sql.Open("sqlite", "file:"+file+"?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)")
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1) // SQLite has one writer anyway
	if _, err := db.ExecContext(ctx, schema); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// query collects rows, each read into the fields that columns points to.
func query[T any](ctx context.Context, db *sql.DB, columns func(*T) []any, text string, args ...any) ([]T, error) {
	rows, err := db.QueryContext(ctx, text, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	all := []T{}
	for rows.Next() {
		var row T
		if err := rows.Scan(columns(&row)...); err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

// A handler returns a refusal, or an error that is no business of the client's.
type handler func(http.ResponseWriter, *http.Request) error

type refusal struct {
	status int
	text   string
}

func (r refusal) Error() string { return r.text }

func (h handler) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	switch err := h(w, req); {
	case err == nil:
	case errors.Is(err, core.ErrUnavailable):
		w.Header().Set("Retry-After", "1")
		http.Error(w, "try again", http.StatusServiceUnavailable)
	default:
		r, ok := errors.AsType[refusal](err)
		if !ok {
			slog.Error("request failed", "path", req.URL.Path, "error", err)
			r = refusal{http.StatusInternalServerError, "internal error"}
		}
		http.Error(w, r.text, r.status)
	}
}

func readJSON(w http.ResponseWriter, req *http.Request, into any) error {
	if err := json.NewDecoder(http.MaxBytesReader(w, req.Body, 1<<16)).Decode(into); err != nil {
		return refusal{http.StatusBadRequest, "cannot read the body: " + err.Error()}
	}
	return nil
}

func writeJSON(w http.ResponseWriter, status int, value any) error {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // a client that has left needs no answer
	return nil
}
