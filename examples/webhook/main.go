// Webhook receives signed events and handles each one once, however often it
// is delivered.
//
//	WEBHOOK_SECRET=s3cret go run ./examples/webhook
//
// The sender puts the time in X-Timestamp, as Unix seconds, and in X-Signature
// the hex HMAC-SHA256 of that time, a dot and the body.
package main

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"log"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/middleware"
)

const (
	maxEventSize = 1 << 20
	maxClockSkew = 5 * time.Minute
)

type event struct {
	ID   string `json:"id"`
	Type string `json:"type"`
}

func main() {
	listen := flag.String("listen", "127.0.0.1:8081", "address to listen on")
	data := flag.String("data", "penstock-data", "directory that remembers the events")
	flag.Parse()
	log.Fatal(run(*listen, *data, os.Getenv("WEBHOOK_SECRET")))
}

func run(listen, data, secret string) error {
	if secret == "" {
		return errors.New("set WEBHOOK_SECRET to the secret that the sender signs with")
	}
	store, err := engine.Open(data)
	if err != nil {
		return err
	}
	defer store.Close()

	handler := receiver(store, []byte(secret), func(e event) error {
		log.Printf("handling %q of type %q", e.ID, e.Type)
		return nil
	})
	server := &http.Server{Addr: listen, Handler: handler, ReadTimeout: 30 * time.Second}
	return server.ListenAndServe()
}

func receiver(store core.Replays, secret []byte, handle func(event) error) http.Handler {
	once := middleware.IdempotencyWith(store, middleware.IdempotencyOptions{
		Key:           middleware.KeyFromJSON("/id"),
		Required:      true,
		NoFingerprint: true,                    // a redelivery may differ, say in a retry count
		ShouldStore:   middleware.StoreSuccess, // a failed event is handled again
		Retention:     7 * 24 * time.Hour,      // longer than the sender keeps trying
		Identify:      func(*http.Request) (tenant, caller string) { return "", "payment-provider" },
	})

	mux := http.NewServeMux()
	// The signature comes first. Otherwise a forged event could claim the id of
	// a real one, or get its stored answer.
	mux.Handle("POST /webhook", verified(secret, once(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var e event
		if err := json.NewDecoder(r.Body).Decode(&e); err != nil {
			http.Error(w, "not an event", http.StatusBadRequest)
			return
		}
		if err := handle(e); err != nil {
			http.Error(w, "not handled; deliver it again", http.StatusInternalServerError)
			return
		}
		w.WriteHeader(http.StatusNoContent)
	}))))
	return mux
}

func verified(secret []byte, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxEventSize))
		if err != nil {
			http.Error(w, "the body is cut short or too large", http.StatusBadRequest)
			return
		}
		timestamp := r.Header.Get("X-Timestamp")
		seconds, err := strconv.ParseInt(timestamp, 10, 64)
		recent := err == nil && time.Since(time.Unix(seconds, 0)).Abs() <= maxClockSkew
		if !recent || !hmac.Equal([]byte(r.Header.Get("X-Signature")), []byte(sign(secret, timestamp, body))) {
			http.Error(w, "the signature is wrong or too old", http.StatusUnauthorized)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		next.ServeHTTP(w, r)
	})
}

func sign(secret []byte, timestamp string, body []byte) string {
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte(timestamp + "."))
	mac.Write(body)
	return hex.EncodeToString(mac.Sum(nil))
}
