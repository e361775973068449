// Fence shows why a lock needs a fencing token. One holder stalls between
// reading a balance and writing it, for so long that the lock goes to another.
// The account refuses the late write, so no deposit is overwritten.
//
//	go run ./examples/fence
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/engine/lock"
)

// An account remembers the greatest fence it has seen, in reads too. In SQL that
// is "UPDATE ... SET fence = ? WHERE fence <= ?".
type account struct {
	mu      sync.Mutex
	fence   core.Token
	balance int
}

func (a *account) read(fence core.Token) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.fence = max(a.fence, fence)
	return a.balance
}

func (a *account) write(fence core.Token, balance int) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if fence < a.fence {
		return errors.New("refused: a later holder has been here")
	}
	a.fence, a.balance = fence, balance
	return nil
}

// paused is a store as a paused process uses it: no renewal is ever sent.
type paused struct{ core.Leases }

func (paused) RenewLease(ctx context.Context, _ string, _ core.Token, _ time.Duration) error {
	<-ctx.Done()
	return ctx.Err()
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	store, err := engine.Open("")
	if err != nil {
		return err
	}
	defer store.Close()
	var savings account

	ann, err := lock.Acquire(ctx, paused{store}, "account:1", lock.Options{TTL: time.Second})
	if err != nil {
		return err
	}
	balance := savings.read(ann.Fence())
	fmt.Println("Ann reads", balance, "and is paused")

	err = lock.Do(ctx, store, "account:1", lock.Options{Wait: time.Minute}, func(_ context.Context, fence core.Token) error {
		fmt.Println("Bob gets the lock and deposits 20")
		return savings.write(fence, savings.read(fence)+20)
	})
	if err != nil {
		return err
	}

	fmt.Println("Ann wakes and deposits 10:", savings.write(ann.Fence(), balance+10))
	fmt.Println("Ann releases:", ann.Release())
	fmt.Println("The balance is", savings.read(0))
	return nil
}
