// Probe is the Go middleware around a handler that the scenario suite
// controls. Package scenario describes its routes.
package main

import (
	"context"
	"flag"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/internal/test/scenario/routes"
	"github.com/penstock-gateway/penstock/middleware"
)

func main() {
	server := flag.String("server", "", "RESP `address` of the Penstock server")
	origin := flag.String("origin", "", "`URL` of the suite's origin")
	flag.Parse()
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil)))

	store, err := penstock.Dial(context.Background(), *server)
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	slog.Info("ready", "listen", listener.Addr().String())
	identify := middleware.Identify(middleware.By(middleware.FromHeader("X-Tenant"), middleware.FromHeader("X-Caller")))
	log.Fatal(http.Serve(listener, outermost(identify(router(store, routes.ForwardTo(*origin))))))
}

func router(store routes.Store, handler http.Handler) http.Handler {
	mux := http.NewServeMux()
	for route, wrap := range routes.Middleware(store) {
		mux.Handle(route+"/{id}", wrap(handler))
	}
	mux.Handle("POST /purge", routes.Purge(store))
	return mux
}

func outermost(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			if cause := recover(); cause != nil {
				slog.Warn("panic", "path", r.URL.Path, "cause", cause)
				w.WriteHeader(http.StatusInternalServerError)
			}
		}()
		w.Header().Set("X-Request-Id", r.Header.Get("X-Request-Id"))
		next.ServeHTTP(w, r)
	})
}
