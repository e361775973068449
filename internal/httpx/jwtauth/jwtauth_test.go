package jwtauth

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

const secret = "thirty-two bytes of HMAC secret."

func sign(algorithm jose.SignatureAlgorithm, key any, claims string) string {
	signer := testkit.Must(jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: key}, nil))
	return testkit.Must(testkit.Must(signer.Sign([]byte(claims))).CompactSerialize())
}

func signHMAC(claims string) string { return sign(jose.HS256, []byte(secret), claims) }

func newKey(id string) jose.JSONWebKey {
	return jose.JSONWebKey{KeyID: id, Key: testkit.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
}

func keySet(keys ...jose.JSONWebKey) []byte {
	var set jose.JSONWebKeySet
	for _, key := range keys {
		set.Keys = append(set.Keys, key.Public())
	}
	return testkit.Must(json.Marshal(set))
}

func inPEM(key any) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: testkit.Must(x509.MarshalPKIXPublicKey(key))})
}

func TestSignatures(t *testing.T) {
	rsaKey, ecKey := testkit.Must(rsa.GenerateKey(rand.Reader, 2048)), newKey("").Key.(*ecdsa.PrivateKey)
	edKey := ed25519.NewKeyFromSeed([]byte(secret))
	file := string(inPEM(rsaKey.Public())) + string(inPEM(ecKey.Public())) + string(inPEM(edKey.Public()))
	v := testkit.Must(New(Options{ExpOptional: true, Keys: testkit.Must(ParsePEM([]byte(strings.ReplaceAll(file, "\n", "\r\n"))))}))

	for algorithm, key := range map[jose.SignatureAlgorithm]any{jose.RS256: rsaKey, jose.PS512: rsaKey, jose.ES256: ecKey, jose.EdDSA: edKey} {
		if token, err := v.Verify(t.Context(), sign(algorithm, key, `{"sub":"ann"}`)); err != nil || token.Subject != "ann" {
			t.Errorf("%s: %+v, %v", algorithm, token, err)
		}
	}

	encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	good := strings.Split(sign(jose.RS256, rsaKey, `{"sub":"ann"}`), ".")
	for name, raw := range map[string]string{
		"another key":            sign(jose.ES256, newKey(""), `{}`),
		"changed claims":         good[0] + "." + encode(`{"sub":"bob"}`) + "." + good[2],
		"unsigned":               encode(`{"alg":"none"}`) + "." + good[1] + ".",
		"public key as a secret": sign(jose.HS256, inPEM(rsaKey.Public()), `{}`),
		"not a JWT":              "opaque",
		"too long":               sign(jose.EdDSA, edKey, `{"a":"`+strings.Repeat("a", maxToken)+`"}`),
	} {
		if _, err := v.Verify(t.Context(), raw); !errors.Is(err, ErrInvalid) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestClaimsAreChecked(t *testing.T) {
	v := testkit.Must(New(Options{
		Keys: testkit.Must(Secret(secret)), Issuer: "id", Audience: []string{"shop", "api"}, Leeway: 10 * time.Second,
		Clock: func() time.Time { return time.Unix(1000, 0) },
	}))
	for claims, want := range map[string]string{
		`{"iss":"id","aud":"api","exp":991}`:                      "",
		`{"iss":"id","aud":["x","shop"],"nbf":1009.5,"exp":2000}`: "",
		`{"iss":"id","aud":"api"}`:                                "no exp",
		`{"iss":"id","aud":"api","exp":null}`:                     "no exp",
		`{"iss":"id","aud":"api","exp":0}`:                        "expired",
		`{"iss":"id","aud":"api","exp":989}`:                      "expired",
		`{"iss":"id","aud":"api","exp":989,"EXP":2000}`:           "expired",
		`{"iss":"id","aud":"api","exp":989,"exp":2000}`:           "malformed",
		`{"iss":"id","aud":"api","exp":"soon"}`:                   "malformed",
		`{"iss":"id","aud":"api","nbf":1011}`:                     "time has not come",
		`{"iss":"other","aud":"api"}`:                             "another issuer",
		`{"iss":"id"}`:                                            "another audience",
		`[]`:                                                      "malformed",
	} {
		_, err := v.Verify(t.Context(), signHMAC(claims))
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", claims, err, want)
		}
	}
}

func TestATokenForAnAudienceNeedsThatAudience(t *testing.T) {
	v := testkit.Must(New(Options{Keys: testkit.Must(Secret(secret))}))
	for claims, want := range map[string]error{
		`{"exp":1e10}`: nil, `{"exp":1e10,"aud":"billing"}`: ErrInvalid, `{"exp":1e10,"aud":["a","b"]}`: ErrInvalid,
	} {
		if _, err := v.Verify(t.Context(), signHMAC(claims)); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", claims, err, want)
		}
	}
}

func TestEd25519ByEitherName(t *testing.T) {
	key, encode := ed25519.NewKeyFromSeed([]byte(secret)), base64.RawURLEncoding.EncodeToString
	signAs := func(algorithm string, key ed25519.PrivateKey) string {
		text := encode([]byte(`{"alg":"`+algorithm+`"}`)) + "." + encode([]byte(`{"exp":1e10}`))
		return text + "." + encode(ed25519.Sign(key, []byte(text)))
	}
	for _, published := range []string{"", "EdDSA", "Ed25519"} {
		v := testkit.Must(New(Options{Keys: testkit.Must(ParseJWKS(keySet(jose.JSONWebKey{Key: key, Algorithm: published})))}))
		for raw, want := range map[string]string{
			signAs("EdDSA", key):   "",
			signAs("Ed25519", key): "",
			signAs("Ed448", key):   `algorithm "Ed448"`,
			signAs("ES256", key):   "no trusted key",
			signAs("Ed25519", ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))): "no trusted key",
		} {
			if _, err := v.Verify(t.Context(), raw); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
				t.Errorf("key for %q, token %s: got %v, want %q", published, raw, err, want)
			}
		}
	}
}

func TestClaim(t *testing.T) {
	token := testkit.Must(testkit.Must(New(Options{ExpOptional: true, Keys: testkit.Must(Secret(secret))})).Verify(t.Context(), signHMAC(
		`{"sub":9007199254740993,"jti":"j","iat":5,"org":{"id":"acme"},"https://a.example/org":{"id":"deep"},"a.b":"flat","list":["x"]}`)))
	for name, want := range map[string]string{
		"sub": "9007199254740993", "org.id": "acme", "https://a.example/org.id": "deep", "a.b": "flat",
		"org": "", "list": "", "org.name": "", "": "",
	} {
		if got := token.Claim(name); got != want {
			t.Errorf("Claim(%q) = %q, want %q", name, got, want)
		}
	}
	if token.ID != "j" || token.IssuedAt.Unix() != 5 || !token.Expires.IsZero() {
		t.Errorf("got %+v", token)
	}
}

func TestAuthenticate(t *testing.T) {
	v, raw := testkit.Must(New(Options{ExpOptional: true, Keys: testkit.Must(Secret(secret))})), signHMAC(`{}`)
	for _, c := range []struct {
		lines []string
		want  error
	}{
		{[]string{"Bearer " + raw}, nil},
		{[]string{"bearer  " + raw}, nil},
		{[]string{raw}, nil},
		{nil, ErrNoToken},
		{[]string{"Basic YTpi"}, ErrNoToken},
		{[]string{"Bearer " + raw, "Bearer other"}, ErrInvalid},
	} {
		if _, err := v.Authenticate(t.Context(), http.Header{"Authorization": c.lines}); !errors.Is(err, c.want) {
			t.Errorf("%q: got %v, want %v", c.lines, err, c.want)
		}
	}
}

func TestUnusableKeys(t *testing.T) {
	errorOf := func(_ Keys, err error) error { return err }
	for want, err := range map[string]error{
		"at least 32":            errorOf(Secret("short")),
		"found no PEM":           errorOf(ParsePEM([]byte("{}"))),
		"give the public key":    errorOf(ParsePEM(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY"}))),
		"not a JSON Web Key Set": errorOf(ParseJWKS([]byte("<html>"))),
		"found no RSA":           errorOf(ParseJWKS([]byte(`{"keys":[{"kty":"oct","k":"c2VjcmV0"},{"kty":"future"}]}`))),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// An issuer serves a key set to a Verifier whose clock the test moves.
type issuer struct {
	*Verifier
	t       *testing.T
	set     atomic.Pointer[[]byte] // nil while it is down
	fetches atomic.Int64
	elapsed atomic.Int64
}

func newIssuer(t *testing.T) *issuer {
	is := &issuer{t: t}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		is.fetches.Add(1)
		if set := is.set.Load(); set != nil {
			_, _ = w.Write(*set)
		} else {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	t.Cleanup(server.Close)
	clock := func() time.Time { return time.Unix(0, is.elapsed.Load()) }
	is.Verifier = testkit.Must(New(Options{URL: testkit.Must(url.Parse(server.URL)), Clock: clock, ExpOptional: true}))
	return is
}

func (is *issuer) publish(keys ...jose.JSONWebKey) { is.set.Store(new(keySet(keys...))) }

// expect verifies a token, and counts fetches once any that it started is over.
func (is *issuer) expect(key jose.JSONWebKey, want error, fetches int64) {
	is.t.Helper()
	_, err := is.Verify(is.t.Context(), sign(jose.ES256, key, `{}`))
	is.remote.mu.Lock()
	fetching := is.remote.fetching
	is.remote.mu.Unlock()
	if fetching != nil {
		<-fetching
	}
	if !errors.Is(err, want) || is.fetches.Load() != fetches {
		is.t.Errorf("key %s: %v after %d fetches, want %v after %d", key.KeyID, err, is.fetches.Load(), want, fetches)
	}
}

func TestKeysFromAURL(t *testing.T) {
	is, old, next := newIssuer(t), newKey("old"), newKey("next")
	is.expect(old, ErrNoKeys, 1)
	is.publish(old)
	is.expect(old, ErrNoKeys, 1)
	is.elapsed.Add(int64(RetryEvery))
	var requests sync.WaitGroup
	for range 20 {
		requests.Go(func() { is.expect(old, nil, 2) })
	}
	requests.Wait()

	// An unknown key id is looked up, but not for every token.
	is.publish(old, next)
	is.expect(next, ErrInvalid, 2)
	is.elapsed.Add(int64(RetryEvery))
	is.expect(next, nil, 3)

	// Known keys outlast an outage, but not their withdrawal.
	is.set.Store(nil)
	is.elapsed.Add(int64(refreshEvery))
	is.expect(old, nil, 4)
	is.publish(next)
	is.elapsed.Add(int64(RetryEvery))
	is.expect(old, nil, 5)
	is.expect(old, ErrInvalid, 5)
}

func TestAKeyWithdrawnDuringALullIsRefusedAtOnce(t *testing.T) {
	is, old, next := newIssuer(t), newKey("old"), newKey("next")
	is.publish(old)
	is.expect(old, nil, 1)
	is.publish(next)
	is.elapsed.Add(int64(time.Hour))
	is.expect(old, ErrInvalid, 2)

	is.set.Store(nil)
	is.elapsed.Add(int64(time.Hour))
	is.expect(next, nil, 3)
}

func TestInheritedKeysServeOnlyWhileTheirIssuerIsDown(t *testing.T) {
	is, old := newIssuer(t), newKey("old")
	reload := func(is *issuer, previous *Verifier) {
		is.Verifier = testkit.Must(New(is.options))
		is.Inherit(previous)
	}
	is.publish(old)
	is.expect(old, nil, 1)
	is.set.Store(nil)
	reload(is, is.Verifier)
	reload(is, is.Verifier)
	is.expect(old, nil, 2)

	other := newIssuer(t)
	reload(other, is.Verifier)
	other.expect(old, ErrNoKeys, 1)

	is.publish(newKey("next"))
	reload(is, is.Verifier)
	is.expect(old, ErrInvalid, 3)
}

func TestRedirectToAnotherOriginIsNotFollowed(t *testing.T) {
	other, key := newIssuer(t), newKey("k")
	other.publish(key)
	server := httptest.NewServer(http.RedirectHandler(other.options.URL.String(), http.StatusFound))
	defer server.Close()
	_, err := testkit.Must(New(Options{URL: testkit.Must(url.Parse(server.URL))})).Verify(t.Context(), sign(jose.ES256, key, `{}`))
	if !errors.Is(err, ErrNoKeys) || other.fetches.Load() != 0 {
		t.Errorf("got %v after %d fetches", err, other.fetches.Load())
	}
}
