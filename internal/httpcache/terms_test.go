package httpcache

import (
	"bufio"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/textproto"
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/format"
)

func header(t *testing.T, lines string) http.Header {
	t.Helper()
	h, err := textproto.NewReader(bufio.NewReader(strings.NewReader(lines + "\n\n"))).ReadMIMEHeader()
	if err != nil {
		t.Fatal(err)
	}
	return http.Header(h)
}

func TestWhatIsStoredAndForHowLong(t *testing.T) {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	route := Terms{Lifetime: 30 * time.Second, StaleWhileRevalidate: 5 * time.Second, StaleIfError: 20 * time.Second}
	for _, tc := range []struct {
		status  int
		headers string
		want    string // fresh, stale and kept for; empty if it is not stored
	}{
		{200, "", "30s 5s 15s"},
		{404, "", "30s 5s 15s"},
		{302, "", ""},
		{403, "", ""},
		{302, "Cache-Control: max-age=9", "9s 5s 15s"},
		{206, "Cache-Control: max-age=9", ""},
		{500, "Cache-Control: max-age=9", ""},
		{429, "Cache-Control: max-age=9", ""},
		{200, `Cache-Control: MAX-AGE="9", max-age=7`, "9s 5s 15s"},
		{200, "Cache-Control: max-age=9, s-maxage=7", "7s 0s 0s"},
		{200, "Cache-Control: s-maxage=7\nCache-Control: stale-while-revalidate=2, stale-if-error=3", "7s 2s 1s"},
		{200, "Cache-Control: must-revalidate, stale-if-error=3", "30s 0s 0s"},
		{200, "Cache-Control: max-age=99999999999999999999999", "596523h14m8s 5s 15s"},
		{200, "Cache-Control: max-age=0", ""},
		{200, "Cache-Control: max-age=-1", ""},
		{200, "Cache-Control: max-age=soon", ""},
		{200, "Cache-Control: max-age=0, stale-while-revalidate=9", "1ms 9s 11s"},
		{200, "Cache-Control: max-age=9\nAge: 4", "5s 5s 15s"},
		{200, "Cache-Control: max-age=9\nAge: 9", ""},
		{200, "Cache-Control: max-age=9, stale-while-revalidate=9\nAge: 12", "1ms 6s 14s"},
		{200, "Cache-Control: no-cache", ""},
		{200, "Cache-Control: public, No-Store", ""},
		{200, `Cache-Control: private="X-A, X-B"`, ""},
		{200, `Cache-Control: note="a, private"`, "30s 5s 15s"},
		{200, `Cache-Control: note="a, private`, ""},
		{200, "Expires: Thu, 01 Jan 2026 00:01:00 GMT", "1m0s 5s 15s"},
		{200, "Expires: Thu, 01 Jan 2026 00:01:00 GMT\nDate: Thu, 01 Jan 2026 00:00:50 GMT", "10s 5s 15s"},
		{200, "Expires: 0", ""},
		{200, "Expires: 0\nCache-Control: max-age=9", "9s 5s 15s"},
		{200, `Etag: "a"`, "30s 5s 55s"},
		{200, "Set-Cookie: a=b", ""},
		{200, "Vary: Accept, *", ""},
		{200, "Content-Type: Text/Event-Stream; charset=utf-8", ""},
	} {
		h, got := header(t, tc.headers), ""
		if terms, ok := Judge(tc.status, h, format.Anonymous, route, now); ok {
			entry := NewEntry(httptest.NewRequest(http.MethodGet, "/", nil), format.Response{Status: tc.status, Header: h}, terms, nil, now)
			item := entry.Item(format.Page{}, terms)
			got = fmt.Sprint(item.TTL, item.Stale, item.Keep)
		}
		if got != tc.want {
			t.Errorf("%d with %q: got %q, want %q", tc.status, tc.headers, got, tc.want)
		}
	}
}

func TestClassify(t *testing.T) {
	for _, tc := range []struct {
		method, headers, body string
		want                  Use
	}{
		{"GET", "", "", Normal},
		{"HEAD", "Upgrade: h2c", "", Normal},
		{"GET", "Upgrade: websocket", "", Bypass},
		{"GET", "Accept: text/event-stream", "", Bypass},
		{"GET", `If-Match: "a"`, "", Bypass},
		{"GET", "", "a body", Bypass},
		{"GET", "Range: bytes=0-1", "", ReadOnly},
		{"GET", "Pragma: no-cache", "", Reload},
		{"GET", "Pragma: no-cache\nCache-Control: max-age=5", "", Normal},
		{"GET", "Cache-Control: max-age=0", "", Reload},
		{"OPTIONS", "", "", Bypass},
		{"PURGE", "", "", Unsafe},
	} {
		r := httptest.NewRequest(tc.method, "/", strings.NewReader(tc.body))
		r.Header = header(t, tc.headers)
		if got := Classify(r, true); got != tc.want {
			t.Errorf("%+v: got %d", tc, got)
		}
	}
}

func TestAnEncodedBodyVariesByEncoding(t *testing.T) {
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header.Set("Accept-Encoding", "gzip")
	entry := NewEntry(r, format.Response{Status: 200, Header: header(t, "Content-Encoding: gzip")}, Terms{}, nil, time.Now())
	if entry.Redirect("", format.Anonymous, r.Header) != "" || entry.Redirect("", format.Anonymous, nil) == "" {
		t.Errorf("it varies by %v", entry.Vary)
	}
}
