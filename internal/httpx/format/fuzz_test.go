package format

import (
	"bytes"
	"net/http"
	"strings"
	"testing"
	"time"
)

func FuzzResponse(f *testing.F) {
	f.Add(Response{Status: 201, Header: http.Header{"A": {"1", "2"}, "B": {""}}, Trailer: http.Header{"C": {"3"}}, Body: []byte("body")}.Append(nil))
	f.Add(Response{Status: 200, TooLarge: true}.Append(nil))
	f.Add([]byte("PSR1\x00\x00\xc8\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		first, err := ParseResponse(data)
		if err != nil {
			return
		}
		again, err := ParseResponse(first.Append(nil))
		if err != nil || again.Status != first.Status || !first.TooLarge && !bytes.Equal(again.Body, first.Body) {
			t.Errorf("%+v was stored as %+v, %v", first, again, err)
		}
	})
}

func FuzzCacheEntry(f *testing.F) {
	f.Add((&CacheEntry{Audience: Anyone, Vary: []string{"accept"}, Variant: "1f", Born: time.UnixMilli(5), Tags: []string{"a b"}, Response: []byte("PSR1")}).Encode())
	f.Add([]byte("cache/2 pass anonymous   0 9223372036854775807 0 \n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		first, err := ParseCacheEntry(data)
		if err != nil {
			return
		}
		if _, err := ParseCacheEntry(first.Encode()); err != nil {
			t.Errorf("%+v cannot be stored again: %v", first, err)
		}
	})
}

func FuzzKeyHeader(f *testing.F) {
	for _, line := range []string{"order:1", ` "a \"b\" \\" `, `"a", "b"`, "a, b", `"open`, `"\x"`, "é\x7f"} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		key, err := ParseKey([]string{line})
		if err != nil {
			return
		}
		quoted := `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(key) + `"`
		if again, err := ParseKey([]string{quoted}); again != key {
			t.Errorf("%q is %q bare, and %q (%v) quoted", line, key, again, err)
		}
		if stored := IdempotencyKey(key, key, key); strings.Count(stored, ":") != 4 || strings.ContainsAny(stored, "{} \r\n") {
			t.Errorf("%q breaks out of its part of %q", key, stored)
		}
	})
}

func FuzzFingerprint(f *testing.F) {
	f.Add("/orders?a=1", "application/json", []byte(`{"b": [1, {"d": 2, "c": "\""}], "a": null}`))
	f.Add("/files", `multipart/form-data; boundary="x y"`, []byte("--x y\r\n\r\none\r\n--x y--\r\n"))
	f.Add("/", "text/plain", []byte("\xff"))
	f.Fuzz(func(t *testing.T, target, contentType string, body []byte) {
		sent := bytes.Clone(body)
		fingerprint := Fingerprint("POST", target, contentType, body)
		if !bytes.Equal(body, sent) {
			t.Errorf("the body %q became %q", sent, body)
		}
		for _, other := range []string{
			Fingerprint("PUT", target, contentType, body),
			Fingerprint("POST", target+"x", contentType, body),
			Fingerprint("POST", target, contentType, append(sent, 0)),
		} {
			if other == fingerprint {
				t.Error("another request has the same fingerprint")
			}
		}
	})
}
