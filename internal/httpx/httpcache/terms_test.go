package httpcache

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/textproto"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/httpx/format"
)

func header(t *testing.T, lines string) http.Header {
	t.Helper()
	h, err := textproto.NewReader(bufio.NewReader(strings.NewReader(lines + "\n\n"))).ReadMIMEHeader()
	if err != nil {
		t.Fatal(err)
	}
	return http.Header(h)
}

// vectors are the parts of the shared table that are about RFC 9111.
type vectors struct {
	Given struct {
		Now                  int64         `json:"now_ms"`
		TTL                  time.Duration `json:"ttl_ms"`
		StaleWhileRevalidate time.Duration `json:"stale_while_revalidate_ms"`
		StaleIfError         time.Duration `json:"stale_if_error_ms"`
	} `json:"terms_given"`
	Terms []struct {
		Status   int
		Headers  []string
		Audience format.Audience
		Times    []int64 `json:"ttl_stale_keep_ms"` // empty if it is not stored
	}
	Private []struct{ Headers, Sent []string }
}

func readVectors(t *testing.T) (v vectors) {
	t.Helper()
	data, err := os.ReadFile("../format/testdata/cache.json")
	if err = errors.Join(err, json.Unmarshal(data, &v)); err != nil || len(v.Terms) == 0 || len(v.Private) == 0 {
		t.Fatal("no vectors:", err)
	}
	return v
}

func TestWhatIsStoredAndForHowLong(t *testing.T) {
	v := readVectors(t)
	now := time.UnixMilli(v.Given.Now)
	route := Terms{
		Lifetime:             v.Given.TTL * time.Millisecond,
		StaleWhileRevalidate: v.Given.StaleWhileRevalidate * time.Millisecond,
		StaleIfError:         v.Given.StaleIfError * time.Millisecond,
	}
	for _, tc := range v.Terms {
		var got []int64
		h := header(t, strings.Join(tc.Headers, "\n"))
		if terms, ok := Judge(tc.Status, h, tc.Audience, route, now); ok {
			entry := NewEntry(httptest.NewRequest(http.MethodGet, "/", nil), format.Response{Status: tc.Status, Header: h}, terms, nil, now)
			item := entry.Item(nil, terms)
			got = []int64{item.TTL.Milliseconds(), item.Stale.Milliseconds(), item.Keep.Milliseconds()}
		}
		if !slices.Equal(got, tc.Times) {
			t.Errorf("%+v: got %v", tc, got)
		}
	}
}

func TestMakePrivate(t *testing.T) {
	for _, tc := range readVectors(t).Private {
		h := header(t, strings.Join(tc.Headers, "\n"))
		if MakePrivate(h); fmt.Sprint(h) != fmt.Sprint(header(t, strings.Join(tc.Sent, "\n"))) {
			t.Errorf("%+v: got %v", tc, h)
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
