//go:build unix

package pgxtx_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/txtable"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
	"github.com/penstock-gateway/penstock/middleware"
	"github.com/penstock-gateway/penstock/middleware/pgxtx"
)

func raise(code string) string {
	return "DO $$ BEGIN RAISE EXCEPTION 'no' USING ERRCODE = '" + code + "'; END $$"
}

// An ending is what a handler does after it has inserted a payment.
type ending struct {
	sql    string
	mark   func(context.Context)
	write  func(http.ResponseWriter)
	status int

	first  string
	kept   bool // the payment is committed
	stored bool // and otherwise the key is free
}

var endings = map[string]ending{
	"success":                {status: 201, first: "201", kept: true, stored: true},
	"silence":                {first: "200", kept: true, stored: true},
	"redirect":               {status: 303, first: "303", kept: true, stored: true},
	"refusal":                {status: 402, first: "402", stored: true},
	"refusal that keeps":     {mark: middleware.KeepWrites, status: 402, first: "402", kept: true, stored: true},
	"refusal to be retried":  {status: 429, first: "429"},
	"timeout":                {status: 408, first: "408"},
	"error":                  {mark: middleware.KeepWrites, status: 500, first: "500"},
	"gateway error":          {status: 504, first: "504"},
	"panic":                  {write: func(w http.ResponseWriter) { w.WriteHeader(http.StatusCreated); panic("boom") }, first: "panic boom"},
	"not run":                {mark: middleware.NotRun, status: 200, first: "200"},
	"broken constraint":      {sql: raise("23505"), status: 409, first: "409", stored: true},
	"refusal after a cancel": {sql: raise("57014"), status: 400, first: "400"},
	"ignored failure":        {sql: "SELECT 1/0", status: 201, first: "500"},
	"conflict as a refusal":  {sql: raise("40001"), status: 409, first: "503"},
	"ignored deadlock":       {sql: raise("40P01"), status: 201, first: "503"},
	"deferred constraint":    {sql: "INSERT INTO pairs VALUES (1), (1)", status: 201, first: "500"},
	"own search path":        {sql: "SET LOCAL search_path = pg_catalog", status: 201, first: "201", kept: true, stored: true},
	"too large":              {write: func(w http.ResponseWriter) { fmt.Fprint(w, strings.Repeat("x", 2000)) }, first: "500"},
	"cut short":              {write: func(w http.ResponseWriter) { w.Header().Set("Content-Length", "9"); fmt.Fprint(w, "x") }, first: "500"},
	"flush and fail": {sql: "SELECT 1/0", first: "500", write: func(w http.ResponseWriter) {
		fmt.Fprint(w, "paid")
		_ = http.NewResponseController(w).Flush()
	}},
}

func TestEndings(t *testing.T) {
	eachDriver(t, func(r *rig) {
		r.pg.Query("CREATE TABLE pairs (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
		h := r.instance(pool{}, options{MaxResponseSize: 1000}, func(w http.ResponseWriter, req *http.Request) {
			ctx, name := req.Context(), req.Header.Get("Ending")
			if name == "" {
				fmt.Fprint(w, "again")
				return
			}
			e := endings[name]
			r.text(ctx, "INSERT INTO payments (key) VALUES ($1) RETURNING key", name)
			if e.sql != "" {
				_ = r.exec(ctx, e.sql)
			}
			if e.mark != nil {
				e.mark(ctx)
			}
			if e.write != nil {
				e.write(w)
			} else if e.status != 0 {
				w.WriteHeader(e.status)
			}
		})
		for name, e := range endings {
			r.is(name+": "+post(h, name, "", "Ending", name), name+": "+e.first)
			if e.stored {
				r.is(name+": "+post(h, name, ""), name+": replay "+e.first)
			} else {
				r.awaitRecord(r.store.(*engine.Engine), name, core.Unclaimed)
				r.is(name+": "+post(h, name, "changed"), name+": 200 again")
			}
			r.is(name+" without a key: "+post(h, "", "", "Ending", name), name+" without a key: "+e.first)
		}
		rows := "\n" + r.pg.Query("SELECT key, count(*) FROM payments GROUP BY key") + "\n"
		for name, e := range endings {
			if e.kept && !strings.Contains(rows, "\n"+name+"|2\n") || !e.kept && strings.Contains(rows, "\n"+name+"|") {
				r.Errorf("%s: the payments are %q", name, rows)
			}
		}
	})
}

func TestRetriesAreComparedWithoutTheStore(t *testing.T) {
	eachDriver(t, func(r *rig) {
		r.faultyStore().down.Store(true)
		h := r.instance(pool{}, options{Identify: func(req *http.Request) (string, string) { return req.Header.Get("Tenant"), "" }}, r.pay)
		key := strings.Repeat("𝄞", 255) // longer than an index entry may be
		r.is(post(h, key, `{"a":1,"b":2}`), "201 1")
		r.is(post(h, key, `{"b":2, "a":1}`), "replay 201 1")
		r.is(post(h, key, `{}`), "422", "key-reused")
		r.is(post(h, key, `{}`, "Authorization", "other"), "409", "other-credentials")
		r.is(post(h, key, `{}`, "Tenant", "acme"), "201 2")
	})
}

func TestPgxHandlerCannotEndTheTransaction(t *testing.T) {
	r := &rig{TB: t, pg: testkit.StartPostgres(t), pgx: true, store: newStore(t)}
	r.pg.Query("CREATE TABLE payments (id serial, key text)")
	var leaked pgx.Tx
	h := r.instance(pool{}, options{}, func(w http.ResponseWriter, req *http.Request) {
		ctx := req.Context()
		leaked = pgxtx.From(ctx)
		_ = pgx.BeginFunc(ctx, leaked, func(pgx.Tx) error { r.insert(ctx); return errors.New("undo it") })
		r.pay(w, req)
		if leaked.Commit(ctx) == nil || middleware.IdempotencyKey(ctx) == "rollback" && leaked.Rollback(ctx) == nil {
			t.Error("the handler ended the transaction")
		}
	})
	r.is(post(h, "rollback", ""), "500")
	r.is(post(h, "commit", ""), "201")
	r.has(1, 2)
	if _, err := leaked.Exec(t.Context(), "SELECT 1"); !errors.Is(err, pgx.ErrTxClosed) {
		t.Errorf("a statement after the request gave %v", err)
	}
}

func TestOtherMethodsAndHijacks(t *testing.T) {
	eachDriver(t, func(r *rig) {
		server := httptest.NewServer(r.instance(pool{}, options{}, func(w http.ResponseWriter, req *http.Request) {
			if req.Method == http.MethodGet {
				defer func() { r.is(fmt.Sprint(recover()), "penstock", "Methods") }()
			} else if _, _, err := http.NewResponseController(w).Hijack(); !errors.Is(err, http.ErrNotSupported) {
				r.Errorf("the hijack gave %v", err)
			}
			r.pay(w, req)
		}))
		defer server.Close()
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			_ = testkit.Must(server.Client().Do(testkit.Must(http.NewRequestWithContext(r.Context(), method, server.URL, nil)))).Body.Close()
		}
		r.has(1, 2)
	})
}

func TestClientThatHangsUp(t *testing.T) {
	eachDriver(t, func(r *rig) {
		ctx, hangUp := context.WithCancel(r.Context())
		h := r.instance(pool{}, options{}, func(w http.ResponseWriter, req *http.Request) { hangUp(); r.pay(w, req) })
		post(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { h.ServeHTTP(w, req.WithContext(ctx)) }), "k", "")
		r.is(post(h, "k", ""), "replay 201 1")
	})
}

func TestMountedTwice(t *testing.T) {
	eachDriver(t, func(r *rig) {
		db := r.open(pool{size: 1})
		testkit.NoError(r, db.CreateTable(r.Context()))
		inner := r.wrap(options{Database: db}, func(w http.ResponseWriter, req *http.Request) {
			if req.Header.Get("Fail") != "" {
				w.WriteHeader(http.StatusInternalServerError)
			}
			r.pay(w, req)
		})
		for key, outer := range map[string]options{"plain": {}, "same": {Database: db}} {
			h := r.wrap(outer, inner.ServeHTTP)
			r.is(post(h, key, "", "Fail", "yes"), "500")
			r.is(post(h, key, ""), "201")
			r.is(post(h, key, ""), "replay 201")
		}
		r.has(2, 8)
	})
}

func TestServicesAndSchemasAreApart(t *testing.T) {
	eachDriver(t, func(r *rig) {
		r.pg.Query(`DROP SCHEMA IF EXISTS "Odd ""one" CASCADE; CREATE SCHEMA "Odd ""one";` + txtable.Schema(`Odd "one`))
		handler, entered, proceed := r.held()
		defer proceed()
		var answers []<-chan string
		for _, p := range []pool{{}, {service: "other"}, {schema: `Odd "one`}} {
			r.store = newStore(r)
			answers = append(answers, later(r.instance(p, options{}, handler), "k"))
			<-entered
		}
		proceed()
		for i, answer := range answers {
			r.is(<-answer, fmt.Sprint("201 ", i+1))
		}
	})
}

func TestNoSessionState(t *testing.T) {
	eachDriver(t, func(r *rig) {
		const state = `SELECT least(1, (SELECT count(*) FROM pg_prepared_statements) + (SELECT count(*) FROM pg_settings WHERE source = 'session')
			+ (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'))::text`
		for _, mode := range []string{"exec", "simple_protocol"} {
			h := r.instance(pool{size: 1, params: "&default_query_exec_mode=" + mode}, options{}, func(w http.ResponseWriter, req *http.Request) {
				fmt.Fprint(w, r.text(req.Context(), state))
			})
			r.is(post(h, mode, ""), "200 1") // the transaction's own
			r.is(post(h, mode, ""), "replay 200 1")
			r.is(post(h, "", ""), "200 0")
		}
		r.await("SELECT count(*) FROM penstock_idempotency WHERE published", "2")
	})
}

func TestBadSetups(t *testing.T) {
	eachDriver(t, func(r *rig) {
		for _, key := range []string{"k", ""} {
			r.is(post(r.wrap(options{Database: r.open(pool{})}, r.pay), key, ""), "500", "misconfigured", "penstock_idempotency")
			r.is(post(r.wrap(options{Database: r.open(pool{params: "&dbname=none"})}, r.pay), key, ""), "500", "misconfigured")
			r.is(post(r.wrap(options{Database: r.open(pool{addr: testkit.FreeAddr(r)})}, r.pay), key, ""), "503", "cannot be reached")
		}
		r.has(0, 0)

		db := r.open(pool{size: 1})
		testkit.NoError(r, db.CreateTable(r.Context()))
		handler, entered, proceed := r.held()
		first := later(r.wrap(options{Database: db}, handler), "first")
		<-entered
		r.is(post(r.wrap(options{Database: db, Timeout: 50 * time.Millisecond}, r.pay), "second", ""), "503", "pool is used up")
		proceed()
		r.is(<-first, "201")
		r.has(1, 1)

		defer func() { r.is(fmt.Sprint(recover()), "middleware.IdempotencyWith", "another store") }()
		middleware.IdempotencyWith(newStore(r), options{Database: db})
	})
}

func TestExpiredRows(t *testing.T) {
	eachDriver(t, func(r *rig) {
		r.faultyStore().down.Store(true)
		h := r.instance(pool{}, options{}, r.pay)
		r.is(post(h, "k", ""), "201 1")
		r.pg.Query("UPDATE penstock_idempotency SET expires_at = now()")
		r.is(post(h, "k", "changed"), "201 2")
		r.pg.Query("INSERT INTO penstock_idempotency (id, published, expires_at) SELECT int4send(n), n % 2 = 0, now() FROM generate_series(1, 2500) n")
		r.await("SELECT count(*) FROM penstock_idempotency", "1")
		r.is(post(h, "k", "changed"), "replay 201 2")
	})
}

func TestRetryWithASpentQuota(t *testing.T) {
	eachDriver(t, func(r *rig) {
		r.is(post(r.instance(pool{}, options{}, r.pay), "k", ""), "201 1")
		r.await("SELECT published FROM penstock_idempotency", "t")
		store := newStore(r) // which has lost the record
		r.store = store
		h := r.instance(pool{}, options{}, r.pay)
		limit := middleware.LimitWith(store, middleware.LimitOptions{
			Policy: "api", Timeout: testkit.Timeout,
			Limits: []core.Limit{{Algorithm: core.TokenBucket, Limit: 1, Period: 30 * 24 * time.Hour}},
		})

		r.is(post(limit(h), "spends it", ""), "201 2")
		r.is(post(limit(h), "k", ""), "replay 201 1")
		r.is(post(limit(h), "new", ""), "429")
		r.is(r.pg.Query("SELECT bool_and(expires_at > now() + interval '25 h') FROM penstock_idempotency"), "t")
	})
}
