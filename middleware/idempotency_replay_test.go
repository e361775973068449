package middleware_test

import (
	"bytes"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/middleware"
)

func TestUsersOfOneAPIKeyAreToldApart(t *testing.T) {
	h := new(orders).behind(newStore(t), idemOptions{})
	for _, name := range []string{"Cookie", "X-Auth-Token", "X-Forwarded-User"} {
		wantStatus(t, post(h, name, "", "X-Api-Key", "app", name, "s=ann"), 201)
		wantProblem(t, post(h, name, "", "X-Api-Key", "app", name, "s=bob"), problem.OtherCredentials)
		wantProblem(t, post(h, name, "", "X-Api-Key", "app"), problem.OtherCredentials)
	}
	post(h, "no session", "", "X-Api-Key", "app")
	wantProblem(t, post(h, "no session", "", "X-Api-Key", "app", "Cookie", "s=bob"), problem.OtherCredentials)
}

func TestOneUserIsReplayedWhateverElseChanges(t *testing.T) {
	h := new(orders).behind(newStore(t), idemOptions{})
	wantRun(t, post(h, "k", "", "Cookie", "s=ann; t=1", "X-Signature", "1", "X-Csrf-Token", "1"), firstRun)
	wantReplay(t, post(h, "k", "", "Cookie", "t=1; _ga=GA1.2; s=ann", "X-Signature", "2", "X-Csrf-Token", "2"), firstRun)
}

func TestRecordOfTheFirstReleaseReplays(t *testing.T) {
	// As that release computed it for "Authorization: Bearer t", with or without cookies.
	const digest = "4cf693f4222a02c1232fb34aa263d5eecee4947608a67098975ac07119ac1ae5"
	store, key := newStore(t), format.IdempotencyKey("", "", "k")
	claim, err := store.Begin(t.Context(), key, core.Request{Fingerprint: format.Fingerprint("POST", "/orders", "", nil), Credential: digest})
	if err == nil {
		err = store.Complete(t.Context(), key, claim.Token, format.Response{Status: 201, Body: []byte("paid")}.Append(nil))
	}
	if err != nil {
		t.Fatal(err)
	}
	h := new(orders).behind(store, idemOptions{})
	wantReplay(t, post(h, "k", "", "Authorization", "Bearer t", "Cookie", "s=1", "Api-Key", "k"), "paid")
	wantProblem(t, post(h, "k", "", "Authorization", "Bearer u"), problem.OtherCredentials)
}

func TestReplayHasNothingMeantForTheFirstRequest(t *testing.T) {
	store := newStore(t)
	limit := func(name string) func(http.Handler) http.Handler {
		return middleware.LimitWith(store, middleware.LimitOptions{Policy: name, Limits: []core.Limit{{Name: name, Limit: 9, Calendar: core.Month}}})
	}
	h := limit("outer")(middleware.Idempotency(store)(limit("inner")(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Access-Control-Allow-Origin", r.Header.Get("Origin"))
		w.Header().Set("X-Screen", r.Header.Get("X-Screen"))
		w.Header().Set("X-Request-Id", "first")
		w.Header().Set("Location", "/orders/1")
	}))))
	wantHeader(t, post(h, "k", "", "Origin", "https://a.test", "X-Screen", "cart"), "X-Request-Id", "first")

	other := post(h, "k", "", "Origin", "https://b.test", "X-Screen", "home")
	for _, name := range []string{"Access-Control-Allow-Origin", "X-Screen", "X-Request-Id", "Penstock-Echoed"} {
		wantHeader(t, other, name)
	}
	wantHeader(t, other, "Location", "/orders/1")
	if state := strings.Join(other.Header().Values("RateLimit"), ", "); strings.Count(state, ";r=") != 1 || !strings.Contains(state, ";r=7") {
		t.Errorf("RateLimit is %s", state)
	}
	same := post(h, "k", "", "Origin", "https://a.test", "X-Screen", "cart")
	wantHeader(t, same, "Access-Control-Allow-Origin", "https://a.test")
	wantHeader(t, same, "X-Screen", "cart")
}

func TestReplayHasTheFirstAnswersType(t *testing.T) {
	for name, c := range map[string]struct {
		prepare func(http.ResponseWriter)
		want    string
	}{
		"guessed":       {func(http.ResponseWriter) {}, "text/html; charset=utf-8"},
		"none":          {func(w http.ResponseWriter) { w.Header()["Content-Type"] = nil }, ""},
		"flushed first": {func(w http.ResponseWriter) { _ = http.NewResponseController(w).Flush() }, ""},
	} {
		url := serve(t, middleware.Idempotency(newStore(t))(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			c.prepare(w)
			fmt.Fprint(w, "<html>")
		})))
		for try := range 2 {
			res := postOver(t.Context(), t, url)
			if wantBody(t, res.Body, "<html>"); res.Header.Get("Content-Type") != c.want {
				t.Errorf("%s, try %d: the type is %q", name, try, res.Header.Get("Content-Type"))
			}
		}
	}
}

func TestReplayIsInACodingThatTheRetryAccepts(t *testing.T) {
	h := middleware.Idempotency(newStore(t))(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.Header.Get("Accept-Encoding"), "br") {
			w.Header().Set("Content-Encoding", "br")
		}
		fmt.Fprint(w, "paid")
	}))
	post(h, "k", "", "Accept-Encoding", "gzip, br")
	wantHeader(t, post(h, "k", ""), "Content-Encoding")
}

func TestFormParsedFurtherOut(t *testing.T) {
	forms := map[string]func(content string) (body, contentType string){
		"urlencoded": func(content string) (string, string) { return "a=" + content, "application/x-www-form-urlencoded" },
		"multipart": func(content string) (string, string) {
			var body bytes.Buffer
			form := multipart.NewWriter(&body)
			file, _ := form.CreateFormFile("a", "a.txt")
			_, _ = io.WriteString(file, content)
			form.Close()
			return body.String(), form.FormDataContentType()
		},
	}
	for name, form := range forms {
		t.Run(name, func(t *testing.T) {
			h := new(orders).behind(newStore(t), idemOptions{})
			parsed := func(content string) *http.Request {
				body, contentType := form(content)
				r := request("POST", "/orders", body, "Idempotency-Key", "k", "Content-Type", contentType)
				r.FormValue("csrf")
				return r
			}
			wantRun(t, send(h, parsed("one")), firstRun)
			wantReplay(t, send(h, parsed("one")), firstRun)
			wantProblem(t, send(h, parsed("two")), problem.KeyReused)
		})
	}
}

func TestTimeoutsAndBadGatewaysAreUnknownOutcomes(t *testing.T) {
	for _, status := range []int{408, 502, 504} {
		answer := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
		held := (&orders{first: answer}).behind(newStore(t), idemOptions{})
		wantStatus(t, post(held, "k", ""), status)
		wantProblem(t, post(held, "k", ""), problem.OutcomeUnknown)

		freed := (&orders{first: answer}).behind(newStore(t), idemOptions{ShouldStore: middleware.StoreSuccess})
		wantStatus(t, post(freed, "k", ""), status)
		wantRun(t, post(freed, "k", ""), "run 2, attempt 1")
	}
}
