// Package retry repeats a call to a store in the background until it lands.
// The calls are bounded in number and in time, and closing the store waits for them.
package retry

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

// A Kind says what a call is for.
type Kind string

// The kinds of call.
const (
	Save         Kind = "save"         // ends an idempotency claim whose handler has run
	Withdrawal   Kind = "withdrawal"   // takes back what the store may have granted unheard
	Correction   Kind = "correction"   // puts a limit's count right
	Invalidation Kind = "invalidation" // removes cache entries
)

const (
	firstPause   = 20 * time.Millisecond
	longestPause = time.Second

	// MaxTasks bounds the tasks of one kind. Saves need no bound, since each
	// follows a claim that the store has granted.
	MaxTasks = 4096

	// CorrectionTime is how long a correction is repeated.
	CorrectionTime = 10 * time.Minute
	// CorrectionIDLife is how long a store must know it again.
	CorrectionIDLife = CorrectionTime + time.Minute

	// MeterTime is how long a write to a meter or balance is repeated.
	MeterTime = 23 * time.Hour
	// MeterIDLife is how long a store must know that again.
	MeterIDLife = MeterTime + time.Hour

	// InvalidationTime is how long an invalidation is repeated.
	InvalidationTime = time.Hour

	// How long Close waits. Both fit in the 30 seconds that Kubernetes gives a pod.
	closeWait        = 5 * time.Second
	closeWaitForSave = 20 * time.Second
)

// A Task is a call that is safe to repeat.
type Task struct {
	Kind    Kind
	For     time.Duration // after which it is given up
	Timeout time.Duration // of each try
	Call    func(context.Context) error
	Done    func(error) // optional; gets the result of the last try

	// Stranded, which is optional, is called if the group closes before the task has ended.
	Stranded func()
}

// Worthwhile reports whether a call that returned err may yet land. That
// includes a full store and a rejected access key, which an operator can mend.
func Worthwhile(err error) bool {
	return err != nil && !errors.Is(err, core.ErrNotOwner) &&
		!errors.Is(err, core.ErrInvalid) && !errors.Is(err, core.ErrWrongType)
}

// A Group is the tasks of one store. The zero value is ready to use.
type Group struct {
	mu      sync.Mutex
	tasks   map[*Task]bool
	running map[Kind]int  // has no zeros
	changed chan struct{} // closed when a task ends; nil if nobody waits
	closed  bool

	open  context.Context // ends when closing begins; nil until someone asks
	close context.CancelFunc
}

// An Owner is embedded in a store, so that [Of] finds the store's group without
// the store exporting it.
type Owner struct{ tasks *Group }

// NewOwner returns the owner of a new group.
func NewOwner() Owner { return Owner{new(Group)} }

func (o Owner) group() *Group { return o.tasks }

// Of returns the group of a store that embeds an [Owner]. For any other store
// it returns a new group, which the caller should keep.
func Of(store any) *Group {
	if owner, ok := store.(interface{ group() *Group }); ok {
		return owner.group()
	}
	return new(Group)
}

// Open returns a context that ends when the store begins to close.
func (g *Group) Open() context.Context {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.open == nil {
		g.open, g.close = context.WithCancel(context.Background())
	}
	return g.open
}

// Go starts a task with the values of ctx but not its cancellation. It reports
// false, and calls nothing, if the group is full or closed.
func (g *Group) Go(ctx context.Context, task Task) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed || task.Kind != Save && g.running[task.Kind] >= MaxTasks {
		return false
	}
	if g.running == nil {
		g.running, g.tasks = make(map[Kind]int), make(map[*Task]bool)
	}
	g.running[task.Kind]++
	g.tasks[&task] = true
	go func() {
		defer g.ended(&task)
		err := g.repeat(context.WithoutCancel(ctx), task)
		if task.Done != nil {
			task.Done(err)
		}
	}()
	return true
}

func (g *Group) repeat(ctx context.Context, task Task) error {
	began := time.Now()
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		try, cancel := context.WithTimeout(ctx, task.Timeout)
		err := task.Call(try)
		cancel()
		if !Worthwhile(err) || time.Since(began) >= task.For || g.isClosed() {
			return err
		}
		time.Sleep(pause/2 + rand.N(pause/2))
	}
}

func (g *Group) isClosed() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.closed
}

func (g *Group) ended(task *Task) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.tasks, task)
	if g.running[task.Kind]--; g.running[task.Kind] == 0 {
		delete(g.running, task.Kind)
	}
	if g.changed != nil {
		close(g.changed)
		g.changed = nil
	}
}

// watch returns the tasks under way, and a channel that is closed when one ends.
func (g *Group) watch() (map[Kind]int, <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.running) == 0 || g.closed {
		return nil, nil
	}
	if g.changed == nil {
		g.changed = make(chan struct{})
	}
	return maps.Clone(g.running), g.changed
}

// Drain waits until no task is left or ctx ends, and then closes the group. It
// returns how many tasks of each kind are stranded, or nil.
func (g *Group) Drain(ctx context.Context) map[Kind]int {
	return g.drain(func(map[Kind]int) context.Context { return ctx })
}

// Close is [Group.Drain] for a store's Close. It waits longer for saves than
// for the rest, and its error says what is stranded.
func (g *Group) Close() error {
	long, cancelLong := context.WithTimeout(context.Background(), closeWaitForSave)
	defer cancelLong()
	short, cancelShort := context.WithTimeout(long, closeWait)
	defer cancelShort()
	stranded := g.drain(func(left map[Kind]int) context.Context {
		if left[Save] > 0 {
			return long
		}
		return short
	})
	var errs []error
	for _, kind := range []Kind{Save, Withdrawal, Correction, Invalidation} {
		if n := stranded[kind]; n > 0 {
			errs = append(errs, fmt.Errorf("penstock: closed with %ss that never reached the store: %d", kind, n))
		}
	}
	return errors.Join(errs...)
}

func (g *Group) drain(deadline func(left map[Kind]int) context.Context) map[Kind]int {
	g.Open()
	g.close()
	defer g.strand()
	for {
		left, changed := g.watch()
		ctx := deadline(left)
		if left == nil || ctx.Err() != nil {
			return left
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// strand closes the group, and tells the tasks that are left.
func (g *Group) strand() {
	g.mu.Lock()
	left := g.tasks
	g.closed, g.tasks = true, nil
	g.mu.Unlock()
	for task := range left {
		if task.Stranded != nil {
			task.Stranded()
		}
	}
}
