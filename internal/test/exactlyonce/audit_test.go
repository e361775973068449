//go:build unix

package exactlyonce

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// auditTable wants one row for each payment, and that the clients were told its ID.
func (r *run) auditTable() {
	rows := map[string][]string{}
	for row := range strings.FieldsSeq(r.postgres.Query("SELECT amount, id FROM payments")) {
		amount, id, _ := strings.Cut(row, "|")
		rows[amount] = append(rows[amount], id)
	}
	for amount := 1; amount <= r.payments(); amount++ {
		ids := rows[strconv.Itoa(amount)]
		var told struct{ ID json.Number }
		if len(ids) != 1 {
			r.violate(amount, "has %d rows", len(ids))
		} else if json.Unmarshal([]byte(r.answer(amount)), &told) != nil || told.ID.String() != ids[0] {
			r.violate(amount, "is row %s, but was answered %q", ids[0], r.answer(amount))
		}
	}
}

// auditStore wants Penstock to hold each answer and nothing unfinished. What it
// has not forgotten must arrive by itself, and the rest with a retry.
func (r *run) auditStore() {
	r.wantNo("unknown")
	for amount := r.forgotten + 1; amount <= r.payments(); amount++ {
		r.wantStored(amount)
	}
	const clients = 8
	for first := 1; first <= r.payments(); first += clients {
		var retries crowd
		retries.start(min(clients, r.payments()-first+1), func(i int) {
			if o := r.insist(r.other, first+i); o != replayed {
				r.violate(first+i, "was not replayed at the end: %s", o)
			}
		})
		retries.wait(r.t, "the last retries to be answered")
	}
	for amount := 1; amount <= r.forgotten; amount++ {
		r.wantStored(amount)
	}
	r.wantNo("pending")
	r.wantNo("unknown")
}

func (r *run) wantStored(amount int) {
	var record struct {
		State  string
		Status int
		Stored struct{ Response struct{ Body string } }
	}
	testkit.Eventually(r.t, fmt.Sprint("Penstock to hold the answer to payment ", amount), func() bool {
		return r.get(fmt.Sprint("record?key=penstock:idem:::", amount), &record) && record.State == "completed"
	})
	if body := record.Stored.Response.Body; record.Status != http.StatusCreated || body != r.answer(amount) {
		r.violate(amount, "was answered %q, but Penstock holds %d %q", r.answer(amount), record.Status, body)
	}
}

func (r *run) wantNo(state string) {
	for after := ""; ; {
		var page struct {
			Records []struct {
				Amount int `json:"client_key,string"`
			}
			Next string
		}
		if !r.get("records?state="+state+after, &page) {
			r.t.Fatalf("Penstock does not list the records that are %s", state)
		}
		for _, record := range page.Records {
			r.violate(record.Amount, "is %s in Penstock", state)
		}
		if page.Next == "" {
			return
		}
		after = "&after=" + page.Next
	}
}

func (r *run) get(path string, into any) (found bool) {
	resp := testkit.Must(http.Get(r.penstock.URL + "/v1/idempotency/" + path))
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return false
	}
	testkit.NoError(r.t, json.NewDecoder(resp.Body).Decode(into))
	return true
}
