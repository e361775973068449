package format

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"slices"
	"testing"
)

// section returns one list of testdata/vectors.json.
func section[T any](t *testing.T, name string) []T {
	t.Helper()
	data, err := os.ReadFile("testdata/vectors.json")
	if err != nil {
		t.Fatal(err)
	}
	var file map[string]json.RawMessage
	var list []T
	if err := errors.Join(json.Unmarshal(data, &file), json.Unmarshal(file[name], &list)); err != nil || len(list) == 0 {
		t.Fatalf("no vectors for %s: %v", name, err)
	}
	return list
}

func TestKeyVectors(t *testing.T) {
	for _, v := range section[struct{ Tenant, Caller, Key, Stored string }](t, "keys") {
		if got := IdempotencyKey(v.Tenant, v.Caller, v.Key); got != v.Stored {
			t.Errorf("got %s, want %s", got, v.Stored)
		}
	}
}

func TestKeyHeaderVectors(t *testing.T) {
	errs := map[string]error{
		"missing": ErrKeyMissing, "empty": ErrKeyEmpty, "repeated": ErrKeyRepeated,
		"too_long": ErrKeyTooLong, "malformed": ErrKeyMalformed,
	}
	for _, v := range section[struct {
		Lines      []string
		Key, Error string
	}](t, "key_headers") {
		if key, err := ParseKey(v.Lines); key != v.Key || !errors.Is(err, errs[v.Error]) {
			t.Errorf("%q: got %q, %v; want %q, %s", v.Lines, key, err, v.Key, v.Error)
		}
	}
}

func TestFingerprintVectors(t *testing.T) {
	for _, v := range section[struct {
		Name, Method, Target, Body, Fingerprint string
		ContentType                             string `json:"content_type"`
		Binary                                  []byte `json:"body_base64"`
	}](t, "fingerprints") {
		if got := Fingerprint(v.Method, v.Target, v.ContentType, append(v.Binary, v.Body...)); got != v.Fingerprint {
			t.Errorf("%s: got %s, want %s", v.Name, got, v.Fingerprint)
		}
	}
}

func TestCredentialVectors(t *testing.T) {
	for _, v := range section[struct {
		Name, Digest string
		DigestV1     string `json:"digest_v1"`
		Present      bool
		Headers      http.Header
		Extra        []string `json:"credential_headers"`
		Certificate  []byte   `json:"certificate_base64"`
	}](t, "credentials") {
		r := &http.Request{Header: v.Headers, TLS: &tls.ConnectionState{}}
		if len(v.Certificate) > 0 {
			r.TLS.PeerCertificates = []*x509.Certificate{{Raw: v.Certificate}}
		}
		c := NewCredentials(v.Extra)
		if got := c.Digest(r); got != v.Digest || c.Present(r) != v.Present {
			t.Errorf("%s: got %s (present: %t), want %s", v.Name, got, c.Present(r), v.Digest)
		}
		if got := c.DigestV1(r); got != v.DigestV1 {
			t.Errorf("%s: got %s in version 1, want %s", v.Name, got, v.DigestV1)
		}
	}
}

func TestCredentialNameVectors(t *testing.T) {
	roles := map[string]headerRole{"none": roleNone, "secret": roleSecret, "user": roleUser, "signature": roleSignature}
	for _, v := range section[struct {
		Role  string
		Names []string
	}](t, "credential_names") {
		for _, name := range v.Names {
			present := NewCredentials(nil).Present(&http.Request{Header: http.Header{name: {"x"}}})
			if roleByName(name) != roles[v.Role] || present != (v.Role != "none") || IsSecret(name) != (v.Role == "secret") {
				t.Errorf("%s does not have the role %s", name, v.Role)
			}
		}
	}
}

func TestCookieNameVectors(t *testing.T) {
	for _, v := range section[struct {
		Counts bool
		Names  []string
	}](t, "cookie_names") {
		for _, name := range v.Names {
			if namesNobody(name) == v.Counts {
				t.Errorf("%s counts: %t", name, !v.Counts)
			}
		}
	}
}

func TestReplayHeaderVectors(t *testing.T) {
	for _, v := range section[struct {
		Name, Echoed           string
		Request, Answer, Retry http.Header
		Kept                   []string
	}](t, "replay_headers") {
		MarkEchoes(v.Answer, v.Request)
		if got := v.Answer.Get(echoedHeader); got != v.Echoed {
			t.Errorf("%s: marked %q, want %q", v.Name, got, v.Echoed)
		}
		FitToRetry(v.Answer, v.Retry)
		if got := slices.Sorted(maps.Keys(v.Answer)); !slices.Equal(got, v.Kept) {
			t.Errorf("%s: kept %v, want %v", v.Name, got, v.Kept)
		}
	}
}

func TestResponseVectors(t *testing.T) {
	for _, v := range section[struct {
		Name              string
		Status            int
		Headers, Trailers http.Header
		Body              []byte `json:"body_base64"`
		TooLarge          bool   `json:"too_large"`
		Stored            string `json:"stored_hex"`
	}](t, "responses") {
		stored := Response{v.Status, v.Headers, v.Trailers, v.Body, v.TooLarge}.Append(nil)
		if got := hex.EncodeToString(stored); got != v.Stored {
			t.Errorf("%s: got %s, want %s", v.Name, got, v.Stored)
		}
		got, err := ParseResponse(stored)
		if err != nil || got.Status != v.Status || got.TooLarge != v.TooLarge || !bytes.Equal(got.Body, v.Body) ||
			!maps.EqualFunc(got.Header, v.Headers, slices.Equal) || !maps.EqualFunc(got.Trailer, v.Trailers, slices.Equal) {
			t.Errorf("%s: read back %+v, %v", v.Name, got, err)
		}
	}
	for _, v := range section[string](t, "not_responses") {
		data, _ := hex.DecodeString(v)
		if _, err := ParseResponse(data); !errors.Is(err, ErrNotResponse) {
			t.Errorf("%s: got %v", v, err)
		}
	}
}

func TestStripUnstored(t *testing.T) {
	h := http.Header{"Connection": {"close, x-hop"}, "X-Hop": {"1"}, "set-cookie": {"s=1"}, "Content-Length": {"1"}, "Etag": {`"1"`}}
	StripUnstored(h)
	if len(h) != 1 || h.Get("Etag") == "" {
		t.Errorf("left %v", h)
	}
}

func TestTargetIsAsSent(t *testing.T) {
	for _, target := range []string{"/v1/a%2Fb?x=1", "http://example.com/v1/a%2Fb?x=1"} {
		if got := Target(httptest.NewRequest(http.MethodPost, target, nil)); got != "/v1/a%2Fb?x=1" {
			t.Errorf("%s: got %s", target, got)
		}
	}
}

// The canonical form must mean what the original does, and be its own canonical form.
func FuzzCanonicalJSON(f *testing.F) {
	for _, seed := range []string{`{"b":[{"z":"\\","y":{}},[]],"a":"\"}","b":-1e3}`, `[[],{},[{}]]`, `"x"`, `{`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		canonical, ok := canonicalJSON(body)
		var before, after any
		if !ok || json.Unmarshal(body, &before) != nil || bytes.Contains(body, []byte(`\u`)) || bytes.Contains(body, []byte(`\/`)) {
			return // two spellings of one name may change places
		}
		if err := json.Unmarshal(canonical, &after); err != nil || !reflect.DeepEqual(before, after) {
			t.Fatalf("%s became %s (%v)", body, canonical, err)
		}
		if again, _ := canonicalJSON(canonical); !bytes.Equal(again, canonical) {
			t.Fatalf("%s became %s", canonical, again)
		}
	})
}
