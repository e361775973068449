package testkit

import (
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// JWTSecret is the HMAC secret of the tokens that [JWT] makes.
const JWTSecret = "thirty-two bytes of HMAC secret."

// JWT returns a token that was issued a minute ago and lasts an hour.
func JWT(t testing.TB, id, subject string) string {
	t.Helper()
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.HS256, Key: []byte(JWTSecret)}, nil)
	if err != nil {
		t.Fatal(err)
	}
	issued := time.Now().Add(-time.Minute)
	token, err := jwt.Signed(signer).Claims(jwt.Claims{
		ID: id, Subject: subject, IssuedAt: jwt.NewNumericDate(issued), Expiry: jwt.NewNumericDate(issued.Add(time.Hour)),
	}).Serialize()
	if err != nil {
		t.Fatal(err)
	}
	return token
}
