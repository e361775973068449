package problem

import (
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestWrite(t *testing.T) {
	w := httptest.NewRecorder()
	New(InProgress, `<b>"quoted"`).After(1001 * time.Millisecond).Write(w)

	want := `{"type":"urn:penstock:problem:idempotency-in-progress","title":"The request is still running",` +
		`"status":409,"detail":"\u003cb\u003e\"quoted\""}` + "\n"
	if w.Code != 409 || w.Body.String() != want {
		t.Errorf("got %d %s", w.Code, w.Body)
	}
	if h := w.Header(); h.Get("Retry-After") != "2" || h.Get("Content-Type") != ContentType {
		t.Errorf("headers: %v", h)
	}
}

func TestSecondsRoundUp(t *testing.T) {
	for d, want := range map[time.Duration]int64{-time.Hour: 0, 0: 0, 1: 1, time.Second: 1, time.Second + 1: 2} {
		if got := Seconds(d); got != want {
			t.Errorf("Seconds(%v) = %d, want %d", d, got, want)
		}
	}
}

// Other languages take the types from the manual, so it must agree with the code.
func TestTypesAreDocumented(t *testing.T) {
	page, err := os.ReadFile("../../../docs/reference/shared-format.md")
	if err != nil {
		t.Fatal(err)
	}
	for typ, d := range descriptions {
		row := "| `" + strings.TrimPrefix(string(typ), prefix) + "` | " + strconv.Itoa(d.status) + " | " + d.title + " |"
		if !strings.Contains(string(page), row) {
			t.Errorf("docs/reference/shared-format.md lacks %s", row)
		}
	}
}
