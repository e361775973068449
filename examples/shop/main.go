// Shop is a small API that uses all three of Penstock's jobs: orders are
// placed once, quotes are rationed, and the catalog is built once.
//
//	go run ./examples/shop                         # embedded, in memory
//	go run ./examples/shop -data shop-data         # embedded, on disk
//	go run ./examples/shop -server localhost:6379  # shared with other instances
package main

import (
	"context"
	"errors"
	"flag"
	"net"
	"os"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/examples/internal/program"
)

// A store is the embedded engine or the client of a server.
type store interface {
	core.Limiter
	core.Replays
	core.Cache
	Close() error
}

func main() {
	data := flag.String("data", "", "`directory` for the embedded engine (default: in memory)")
	server := flag.String("server", "", "`address` of a Penstock server, in place of the embedded engine")
	program.Main(func(ctx context.Context, listener net.Listener) error {
		store, err := openStore(ctx, *data, *server)
		if err != nil {
			return err
		}
		err = program.Serve(ctx, listener, newShop(store).routes())
		return errors.Join(err, store.Close())
	})
}

func openStore(ctx context.Context, data, server string) (store, error) {
	switch {
	case server == "":
		return engine.Open(data)
	case data != "":
		return nil, errors.New("give -data or -server, not both")
	}
	return penstock.Dial(ctx, server, penstock.WithAccessKey(os.Getenv("PENSTOCK_KEY")))
}
