package share_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/embedded"
	"github.com/penstock-gateway/penstock/internal/store/journal"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func pay(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("paid")) }

// wantRoomBeside wants every pool but one to take a new value, and a tenant's payments to work.
func wantRoomBeside(t *testing.T, s store, flooded string) {
	t.Helper()
	for pool, write := range writers(t, s) {
		if err := write(-1, 10); err != nil && pool != flooded {
			t.Errorf("%s: %v", pool, err)
		}
	}
	wantPaid(t, s.idempotent(pay), "Tenant", "quiet")
}

// writers each add a value of about a size to the pool that they are named for.
func writers(t *testing.T, s store) map[string]func(i, size int) error {
	ctx := t.Context()
	name := func(i, size int) string { return fmt.Sprintf("%0*d", min(size, 500), i) }
	return map[string]func(i, size int) error{
		"keys": func(i, size int) error { // as IDistributedCache does
			key := []byte("session:" + strconv.Itoa(i))
			space := s.node.Backend.Namespace(backend.DefaultNamespace)
			return backend.Run(ctx, space, 0, [][]byte{key}, backend.OpFunc(func(tx backend.Tx) error {
				err := tx.Admit(key, backend.String, backend.Synced)
				if err == nil {
					tx.Put(key, backend.Value{Kind: backend.String, Data: make([]byte, size)}, backend.Synced)
				}
				return err
			}))
		},
		"jobs": func(_, size int) error {
			_, err := s.Enqueue(ctx, "mail", core.NewJob{Payload: make([]byte, size)})
			return err
		},
		"leases": func(i, size int) error {
			_, err := s.Acquire(ctx, "lock:"+name(i, size), core.Lease{TTL: time.Hour})
			return err
		},
		"revocations": func(i, size int) error { return s.RevokeToken(ctx, name(i, size), time.Time{}) },
		"counters": func(i, size int) error {
			_, err := s.CheckKey(ctx, "limit:"+name(i, size), core.Limit{Limit: 9, Period: time.Hour}, 1)
			return err
		},
	}
}

func flood(t *testing.T, write func(i int) error) {
	t.Helper()
	for i := range 100_000 {
		if err := write(i); errors.Is(err, core.ErrFull) {
			return
		} else if err != nil {
			t.Fatal(err)
		}
	}
	t.Fatal("nothing was refused")
}

func TestNoPoolCrowdsOutAnother(t *testing.T) {
	for _, pool := range []string{"keys", "jobs", "leases", "revocations", "counters"} {
		s := open(t, node.Config{MaxMemory: mib})
		write := writers(t, s)[pool]
		flood(t, func(i int) error { return write(i, 1000) })
		if p := s.pool(pool); pool == "counters" { // the last fifth is for quotas
			if p.OverShare != 1 || p.Used < p.Bound*79/100 || p.Used > p.Bound*81/100 {
				t.Errorf("after a flood of counters: %+v", p)
			}
		} else if p.Full != 1 || p.Used < p.Bound*99/100 {
			t.Errorf("after a flood: %+v", p)
		}
		wantRoomBeside(t, s, pool)
	}
}

func TestPlainKeysLeaveRoomForPayments(t *testing.T) {
	onBoth(t, 2*mib, func(t *testing.T, s store) {
		write := writers(t, s)["keys"]
		flood(t, func(i int) error { return write(i, 20_000) })
		for pool, write := range writers(t, s) {
			if pool != "keys" {
				testkit.NoError(t, write(0, 10))
			}
		}
		wantPaid(t, s.idempotent(pay), "Tenant", "quiet")
	})
}

func TestLargeAnswersCostOnlyTheirTenant(t *testing.T) {
	const requests, size, memory = 90, 300_000, 10 * mib
	onBoth(t, memory, func(t *testing.T, s store) {
		var running, clients sync.WaitGroup
		var runs atomic.Int64
		running.Add(requests)
		body, turn := bytes.Repeat([]byte("x"), size), make(chan struct{}, 1)
		h := s.idempotent(func(w http.ResponseWriter, _ *http.Request) {
			runs.Add(1)
			running.Done()
			running.Wait()
			turn <- struct{}{} // answers on their way count as Valkey's memory too
			_, _ = w.Write(body)
		})
		export := func(i int) (status, length int) {
			w := post(h, "/export", "Tenant", "greedy", "Idempotency-Key", strconv.Itoa(i))
			return w.Code, w.Body.Len()
		}
		for i := range requests {
			clients.Go(func() {
				if status, length := export(i); status != http.StatusOK || length != size {
					t.Errorf("a request that ran got %d with %d bytes", status, length)
				}
				<-turn
			})
		}
		clients.Wait()

		retries := map[int]int{}
		for i := range requests {
			status, _ := export(i)
			retries[status]++
		}
		if kept := retries[http.StatusOK]; kept < 10 || kept+retries[http.StatusGone] != requests || runs.Load() != requests {
			t.Errorf("%d runs, and retries got %v", runs.Load(), retries)
		}
		if p := s.pool("records"); p.Used > p.Bound || p.OverShare == 0 {
			t.Errorf("%+v", p)
		}
		for pool, write := range writers(t, s) {
			if s.node.Shared && pool == "keys" { // their ceiling is below that of records
				continue
			}
			testkit.NoError(t, write(0, 10))
		}
		wantPaid(t, s.idempotent(pay), "Tenant", "quiet")
	})
}

func TestAnonymousClientsLockOutNobody(t *testing.T) {
	page := bytes.Repeat([]byte("x"), 4000)
	for name, c := range map[string]struct {
		status int
		header string // with a new value each time
	}{
		"404":                      {http.StatusNotFound, "Request"},
		"404 with made-up secrets": {http.StatusNotFound, "Authorization"},
		"405 with made-up tenants": {http.StatusMethodNotAllowed, "Tenant"},
		"400 with made-up secrets": {http.StatusBadRequest, "Authorization"},
		"422 with made-up secrets": {http.StatusUnprocessableEntity, "Authorization"},
		"409":                      {http.StatusConflict, "Request"},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, mib, func(t *testing.T, s store) {
				h := s.idempotent(func(w http.ResponseWriter, _ *http.Request) {
					w.WriteHeader(c.status)
					_, _ = w.Write(page)
				})
				for i := 0; s.pool("records").OverShare < 50; i++ {
					w := post(h, "/nowhere", "Idempotency-Key", strconv.Itoa(i), c.header, strconv.Itoa(i))
					if w.Code != c.status && c.status != http.StatusConflict || i == 5000 {
						t.Fatalf("request %d got %d %.200s", i, w.Code, w.Body)
					}
				}
				if c.status == http.StatusUnprocessableEntity {
					post(h, "/pay", "Idempotency-Key", "declined", "Tenant", "quiet")
					if w := post(h, "/pay", "Idempotency-Key", "declined", "Tenant", "quiet"); w.Header().Get("Idempotent-Replayed") == "" {
						t.Errorf("a tenant's 422 was not replayed: %d %v", w.Code, w.Header())
					}
				}
				wantPaid(t, s.idempotent(pay), "Authorization", "Bearer customer")
				wantPaid(t, s.idempotent(pay), "Tenant", "quiet")
			})
		})
	}
}

// wantToOutlastMadeUpClients has established clients pay after made-up ones have got all the errors that fit.
func wantToOutlastMadeUpClients(t *testing.T, s store, header string) {
	t.Helper()
	page, statuses := make([]byte, 4000), []int{http.StatusPaymentRequired, http.StatusConflict, http.StatusUnprocessableEntity}
	decline := func(client string, i int) *httptest.ResponseRecorder {
		return post(s.idempotent(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = rand.Read(page)
			w.WriteHeader(statuses[i%len(statuses)])
			_, _ = w.Write(page)
		}), "/pay", header, client, "Idempotency-Key", fmt.Sprint(client, "-", i))
	}
	wantReplay := func(client string, i int) {
		t.Helper()
		if w := decline(client, i); w.Code != statuses[i%len(statuses)] || w.Header().Get("Idempotent-Replayed") == "" {
			t.Errorf("the retry of %s got %d %v", client, w.Code, w.Header())
		}
	}
	post(s.idempotent(pay), "/pay", header, "regular", "Idempotency-Key", "first")
	decline("unlucky", 0)
	for i, refused := 0, 0; refused < 50; i++ {
		if decline(fmt.Sprint("made-up-", i), i%2).Code == http.StatusServiceUnavailable {
			refused++
		} else if i > 5000 {
			t.Fatal("no made-up client was refused")
		}
	}
	wantPaid(t, s.idempotent(pay), header, "regular")
	wantReplay("unlucky", 0)
	for i := range statuses {
		decline("regular", i)
		wantReplay("regular", i)
	}
}

func TestMadeUpTenantsLockOutNoEstablishedOne(t *testing.T) {
	onBoth(t, mib, func(t *testing.T, s store) { wantToOutlastMadeUpClients(t, s, "Tenant") })
}

func TestMadeUpCredentialsLockOutNoEstablishedOnes(t *testing.T) {
	t.Parallel()
	wantToOutlastMadeUpClients(t, open(t, node.Config{MaxMemory: mib}), "Authorization")
}

func TestCacheFillsStopShortOfValkeysLimit(t *testing.T) {
	t.Parallel()
	const memory = 32 * mib
	v, cfg := startValkey(t, memory)
	nodes := []store{open(t, cfg), open(t, cfg), open(t, cfg)}
	var fillers sync.WaitGroup
	for i := range 12 {
		fillers.Go(func() {
			for j := range 40 { // three times what Valkey holds
				item := core.Item{Value: make([]byte, 200_000), TTL: time.Hour}
				if err := nodes[i%3].Put(t.Context(), fmt.Sprint("page:", i, ":", j), item); err != nil && !errors.Is(err, backend.ErrNoRoom) {
					t.Error(err)
				}
			}
		})
	}
	fillers.Wait()
	if pages, _ := strconv.Atoi(v.Do("DBSIZE")); pages < 10 || pages*200_000 > memory*3/4 {
		t.Errorf("Valkey holds %d pages", pages)
	}
	wantPaid(t, nodes[0].idempotent(pay), "Tenant", "quiet")
}

// A smallDisk is a directory on a file system of 100 MiB.
type smallDisk struct {
	journal.OSDir
	free atomic.Int64
}

func (d *smallDisk) Space() (free, total int64, err error) { return d.free.Load(), 100 * mib, nil }

func TestClaimsStopBeforeTheDiskIsFull(t *testing.T) {
	t.Parallel()
	disk := &smallDisk{OSDir: journal.OSDir(t.TempDir())}
	disk.free.Store(90 * mib)
	s, ctx, request := open(t, node.Config{Disk: disk}), t.Context(), core.Request{Fingerprint: "f", Lock: time.Hour}
	claim, err := s.Begin(ctx, "running", request)
	testkit.NoError(t, err)

	disk.free.Store(24 * mib)
	testkit.Eventually(t, "the disk to be measured", func() bool { p := s.pool("disk"); return p.Used >= p.Bound })
	if _, err := s.Begin(ctx, "new", request); !errors.Is(err, core.ErrFull) {
		t.Errorf("a new claim: %v", err)
	}
	testkit.NoError(t, s.Complete(ctx, "running", claim.Token, make([]byte, mib)))
	testkit.NoError(t, s.RevokeToken(ctx, "stolen", time.Time{}))

	disk.free.Store(90 * mib)
	testkit.Eventually(t, "room for a claim", func() bool { _, err := s.Begin(ctx, "new", request); return err == nil })
}

func TestMadeUpTenantsDoNotFillTheDisk(t *testing.T) {
	t.Parallel()
	disk := &smallDisk{OSDir: journal.OSDir(t.TempDir())}
	disk.free.Store(25*mib + 50_000) // which never shrinks, so only the strangers' share stops them
	wantToOutlastMadeUpClients(t, open(t, node.Config{Disk: disk, Relaxed: true, MaxMemory: 2 * mib}), "Tenant")
}

func TestATenantsShareCountsItsAnswersOnDisk(t *testing.T) {
	t.Parallel()
	disk := &smallDisk{OSDir: journal.OSDir(t.TempDir())}
	disk.free.Store(26 * mib) // which leaves one for new records
	s := open(t, node.Config{Disk: disk, Relaxed: true, MaxMemory: 2 * mib})
	body := make([]byte, 300_000)
	h := s.idempotent(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) })
	export := func(i int) int {
		return post(h, "/export", "Tenant", "greedy", "Idempotency-Key", strconv.Itoa(i)).Code
	}

	kept := 0
	for ; kept < 90 && export(kept) == http.StatusOK; kept++ {
		_, _ = rand.Read(body) // so that compression saves nothing
		testkit.NoError(t, s.node.Backend.(*embedded.Keyspace).MoveRecords(t.Context()))
	}
	if p := s.pool("disk"); kept < 12 || kept > 16 || p.OverShare != 1 {
		t.Fatalf("%d answers were kept; %+v", kept, p)
	}
	if status := export(0); status != http.StatusOK {
		t.Errorf("a retry got %d", status)
	}
	wantRoomBeside(t, s, "")
}
