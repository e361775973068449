package jwtauth

import (
	"bytes"
	"encoding/json"
	"time"

	josejson "github.com/go-jose/go-jose/v4/json"
	"github.com/go-jose/go-jose/v4/jwt"
)

// A Token is a JWT that has been verified. A claim that it lacks is the zero value.
type Token struct {
	ID       string // jti
	Subject  string // sub
	IssuedAt time.Time
	Expires  time.Time

	claims map[string]any
}

// Claim returns a claim that is text or a number, and "" for any other. Where no
// claim has the whole name, dots lead into nested objects, as in org.id.
func (t *Token) Claim(name string) string { return claim(t.claims, name) }

func claim(claims map[string]any, name string) string {
	switch value := claims[name].(type) {
	case string:
		return value
	case json.Number:
		return value.String()
	}
	// Claims are often named by a URL, so any of the dots may be the one that nests.
	for i := range len(name) {
		if nested, ok := claims[name[:i]].(map[string]any); ok && name[i] == '.' {
			return claim(nested, name[i+1:])
		}
	}
	return ""
}

// parseClaims reads a payload, and returns the claims that need checking apart.
func parseClaims(payload []byte) (*Token, jwt.Claims, error) {
	var token Token
	decoder := json.NewDecoder(bytes.NewReader(payload))
	decoder.UseNumber() // ids above 2^53 must stay distinct
	if err := decoder.Decode(&token.claims); err != nil {
		return nil, jwt.Claims{}, err
	}
	var registered struct {
		jwt.Claims
		// Some issuers write these as numbers.
		Subject json.RawMessage `json:"sub"`
		ID      json.RawMessage `json:"jti"`
	}
	// Unlike the standard decoder, this one minds the case of names and refuses repeats.
	if err := josejson.Unmarshal(payload, &registered); err != nil {
		return nil, jwt.Claims{}, err
	}
	token.ID, token.Subject = token.Claim("jti"), token.Claim("sub")
	token.IssuedAt, token.Expires = registered.IssuedAt.Time(), registered.Expiry.Time()
	return &token, registered.Claims, nil
}
