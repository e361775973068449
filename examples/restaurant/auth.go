package main

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"net/http"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/middleware"
)

const shift = 8 * time.Hour

func (r *restaurant) logIn(w http.ResponseWriter, req *http.Request) error {
	var form struct{ Name, Password string }
	if err := readJSON(w, req, &form); err != nil {
		return err
	}
	if form.Name == "" || subtle.ConstantTimeCompare([]byte(form.Password), []byte(r.password)) != 1 {
		return refusal{http.StatusUnauthorized, "wrong name or password"}
	}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.RegisteredClaims{
		ID: rand.Text(), Subject: form.Name,
		IssuedAt: jwt.NewNumericDate(time.Now()), ExpiresAt: jwt.NewNumericDate(time.Now().Add(shift)),
	}).SignedString(r.secret)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, map[string]string{"token": token})
}

func (r *restaurant) logOut(w http.ResponseWriter, req *http.Request) error {
	token, _ := claimsOf(req)
	if err := r.store.RevokeToken(req.Context(), token.ID, token.Expires); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

type claimsKey struct{}

func claimsOf(req *http.Request) (core.TokenClaims, bool) {
	token, ok := req.Context().Value(claimsKey{}).(core.TokenClaims)
	return token, ok
}

func (r *restaurant) authenticate(next http.Handler) http.Handler {
	parser := jwt.NewParser(jwt.WithValidMethods([]string{"HS256"}), jwt.WithExpirationRequired())
	return handler(func(w http.ResponseWriter, req *http.Request) error {
		var c jwt.RegisteredClaims
		raw := strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer ")
		if _, err := parser.ParseWithClaims(raw, &c, func(*jwt.Token) (any, error) { return r.secret, nil }); err != nil || c.IssuedAt == nil {
			w.Header().Set("WWW-Authenticate", "Bearer")
			return refusal{http.StatusUnauthorized, "log in first"}
		}
		token := core.TokenClaims{ID: c.ID, Subject: c.Subject, IssuedAt: c.IssuedAt.Time, Expires: c.ExpiresAt.Time}
		ctx := middleware.WithIdentity(context.WithValue(req.Context(), claimsKey{}, token), "", c.Subject)
		next.ServeHTTP(w, req.WithContext(ctx))
		return nil
	})
}
