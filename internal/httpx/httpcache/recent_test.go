package httpcache

import (
	"net/http"
	"net/http/httptest"
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/httpx/format"
)

func TestRecentFollowsTheStore(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	page := func(body string) []byte {
		reply := format.Response{Status: http.StatusOK, Header: http.Header{}, Body: []byte(body)}
		return NewEntry(httptest.NewRequest(http.MethodGet, "/", nil), reply, Terms{}, nil, time.Unix(1, 0)).Encode()
	}
	recent, offered := NewRecent(), false
	read := func(value []byte) *Entry {
		return recent.Parse("key", func(known []byte) []byte {
			offered = len(known) > 0
			return value
		})
	}

	if first := read(page("a")); first == nil || read(page("a")) != first || !offered {
		t.Error("the same bytes were parsed again")
	}
	if got := read(page("b")); string(got.Reply.Body) != "b" {
		t.Errorf("a changed page reads %q", got.Reply.Body)
	}
	if read(nil) != nil || read([]byte("no entry")) != nil {
		t.Error("a page outlived its value")
	}
	runtime.GC()
	if read(nil); offered {
		t.Error("a page outlived a collection")
	}
}
