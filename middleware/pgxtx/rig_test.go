//go:build unix

package pgxtx_test

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
	"github.com/penstock-gateway/penstock/middleware"
	"github.com/penstock-gateway/penstock/middleware/pgxtx"
	"github.com/penstock-gateway/penstock/middleware/sqltx"
)

// The tests of sqltx are here too, since they need a driver.

type options = middleware.IdempotencyOptions

// A pool says how a service reaches its database.
type pool struct {
	service, schema, isolation string
	addr, params               string
	size                       int
}

// A rig is a database with a table of payments, a Penstock store, and one of the drivers.
type rig struct {
	testing.TB
	pg    *testkit.Postgres
	pgx   bool
	store core.Replays
	runs  atomic.Int32
}

func eachDriver(t *testing.T, test func(*rig)) {
	pg := testkit.StartPostgres(t)
	for _, driver := range []string{"pgx", "sql"} {
		t.Run(driver, func(t *testing.T) {
			pg.Query("DROP SCHEMA public CASCADE; CREATE SCHEMA public; CREATE TABLE payments (id serial, key text)")
			test(&rig{TB: t, pg: pg, pgx: driver == "pgx", store: newStore(t)})
		})
	}
}

func newStore(t testing.TB) *engine.Engine {
	store := testkit.Must(engine.Open(""))
	t.Cleanup(func() { _ = store.Close() })
	return store
}

// open returns a database whose table may not exist.
func (r *rig) open(p pool) *middleware.Database {
	if p.service == "" {
		p.service = "payments"
	}
	if p.size == 0 {
		p.size = 4
	}
	url := r.pg.URL + p.params
	if p.addr != "" {
		url = strings.Replace(url, r.pg.Addr, p.addr, 1)
	}
	if r.pgx {
		db := testkit.Must(pgxpool.New(r.Context(), fmt.Sprint(url, "&pool_max_conns=", p.size)))
		r.Cleanup(db.Close)
		return pgxtx.NewWith(db, p.service, pgxtx.Options{Schema: p.schema, Isolation: pgx.TxIsoLevel(p.isolation)})
	}
	db := testkit.Must(sql.Open("pgx", url))
	db.SetMaxOpenConns(p.size)
	db.SetMaxIdleConns(p.size)
	r.Cleanup(func() { _ = db.Close() })
	level := map[string]sql.IsolationLevel{"repeatable read": sql.LevelRepeatableRead, "serializable": sql.LevelSerializable}[p.isolation]
	return sqltx.NewWith(db, p.service, sqltx.Options{Schema: p.schema, Isolation: level})
}

// instance returns one instance of a service, with a pool of its own.
func (r *rig) instance(p pool, opts options, handler http.HandlerFunc) http.Handler {
	opts.Database = r.open(p)
	testkit.NoError(r, opts.Database.CreateTable(r.Context()))
	return r.wrap(opts, handler)
}

func (r *rig) wrap(opts options, handler http.HandlerFunc) http.Handler {
	if opts.Timeout == 0 {
		opts.Timeout, opts.SaveWait = testkit.Timeout, testkit.Timeout
	}
	opts.Logger = slog.New(slog.DiscardHandler)
	return middleware.IdempotencyWith(r.store, opts)(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.runs.Add(1)
		handler(w, req)
	}))
}

// plain returns a service that shares only the store.
func (r *rig) plain() http.Handler {
	return r.wrap(options{}, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "plain") })
}

func (r *rig) exec(ctx context.Context, query string) (err error) {
	if r.pgx {
		_, err = pgxtx.From(ctx).Exec(ctx, query)
	} else {
		_, err = sqltx.From(ctx).ExecContext(ctx, query)
	}
	return err
}

func (r *rig) text(ctx context.Context, query string, args ...any) (value string) {
	if r.pgx {
		_ = pgxtx.From(ctx).QueryRow(ctx, query, args...).Scan(&value)
	} else {
		_ = sqltx.From(ctx).QueryRowContext(ctx, query, args...).Scan(&value)
	}
	return value
}

func (r *rig) insert(ctx context.Context) string {
	return r.text(ctx, "INSERT INTO payments (key) VALUES ($1) RETURNING id::text", middleware.IdempotencyKey(ctx))
}

func (r *rig) pay(w http.ResponseWriter, req *http.Request) {
	id := r.insert(req.Context())
	w.WriteHeader(http.StatusCreated)
	fmt.Fprint(w, id)
}

// held returns a handler that pays, reports on entered, and waits for proceed.
func (r *rig) held() (handler http.HandlerFunc, entered chan struct{}, proceed func()) {
	entered = make(chan struct{}, 100)
	gate, proceed := context.WithCancel(r.Context())
	return func(w http.ResponseWriter, req *http.Request) {
		r.pay(w, req)
		entered <- struct{}{}
		<-gate.Done()
	}, entered, proceed
}

// post returns "STATUS BODY", with "replay " before a replay. Headers come in pairs.
func post(h http.Handler, key, body string, header ...string) (answer string) {
	defer func() {
		if cause := recover(); cause != nil {
			answer = fmt.Sprint("panic ", cause)
		}
	}()
	req, w := httptest.NewRequest(http.MethodPost, "/payments", strings.NewReader(body)), httptest.NewRecorder()
	if key != "" {
		req.Header.Set("Idempotency-Key", key)
	}
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	h.ServeHTTP(w, req)
	if w.Header().Get("Idempotent-Replayed") != "" {
		answer = "replay "
	}
	return fmt.Sprint(answer, w.Code, " ", string(testkit.Must(io.ReadAll(w.Body))))
}

func later(h http.Handler, key string) <-chan string {
	answer := make(chan string, 1)
	go func() { answer <- post(h, key, "") }()
	return answer
}

// is checks how an answer begins, and what else it holds.
func (r *rig) is(got, prefix string, parts ...string) {
	r.Helper()
	ok := strings.HasPrefix(got, prefix)
	for _, part := range parts {
		ok = ok && strings.Contains(got, part)
	}
	if !ok {
		r.Errorf("got %q, want %q with %q", got, prefix, parts)
	}
}

func (r *rig) has(payments, runs int) {
	r.Helper()
	if got := r.pg.Query("SELECT count(*) FROM payments"); got != fmt.Sprint(payments) || int(r.runs.Load()) != runs {
		r.Errorf("%s payments after %d runs, want %d after %d", got, r.runs.Load(), payments, runs)
	}
}

func (r *rig) await(query, want string) {
	r.Helper()
	testkit.Eventually(r, query+" to give "+want, func() bool { return r.pg.Query(query) == want })
}

func storeKey(key string) string { return format.IdempotencyKey("", "", key) }

func (r *rig) awaitRecord(store *engine.Engine, key string, state core.ClaimState) core.Record {
	r.Helper()
	var record core.Record
	testkit.Eventually(r, "the record to be "+string(state), func() bool {
		record = testkit.Must(store.Inspect(r.Context(), storeKey(key)))
		return record.State == state
	})
	return record
}

// killOwners does to open transactions what the death of their process does.
func (r *rig) killOwners() {
	r.pg.Query("SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory'")
	r.await("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'", "0")
}

// A faulty store is down or paused on demand.
type faulty struct {
	*engine.Engine
	down, paused atomic.Bool
	claims       atomic.Int32 // made while paused
}

func (r *rig) faultyStore() *faulty {
	f := &faulty{Engine: newStore(r)}
	r.store = f
	return f
}

func (f *faulty) fail(ctx context.Context) error {
	if f.paused.Load() {
		<-ctx.Done()
		return ctx.Err()
	}
	if f.down.Load() {
		return core.ErrUnavailable
	}
	return nil
}

func (f *faulty) Begin(ctx context.Context, key string, req core.Request) (core.Claim, error) {
	if f.paused.Load() && req.Lock != 0 {
		f.claims.Add(1)
	}
	if err := f.fail(ctx); err != nil {
		return core.Claim{}, err
	}
	return f.Engine.Begin(ctx, key, req)
}

func (f *faulty) Renew(ctx context.Context, key string, token core.Token) error {
	if err := f.fail(ctx); err != nil {
		return err
	}
	return f.Engine.Renew(ctx, key, token)
}
