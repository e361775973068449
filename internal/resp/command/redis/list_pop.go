package redis

import (
	"bytes"
	"time"

	"github.com/penstock-gateway/penstock/internal/resp/command"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/collection"
)

// popItems writes and removes n items, which the list must have.
func popItems(c *command.Call, key []byte, l *collection.List, end collection.End, n int) error {
	if n == 0 {
		return nil
	}
	for i := range n {
		c.Text(l.From(end, i))
	}
	return takeAnswered(c, key, l, collection.Pop(newEffect(c), end, n))
}

func listPop(end collection.End) func(*command.Call) error {
	return func(c *command.Call) error {
		if len(c.Args) > 3 {
			return c.WrongArity()
		}
		p := c.Parse(2)
		count, counted := 1, p.More()
		if counted {
			count = p.Size(0, errNegative)
		}
		l, err := loadAfter[*collection.List](c, &p)
		count = min(count, l.Len())
		switch {
		case err != nil:
			return err
		case l == nil && counted:
			c.NullArray()
		case l == nil:
			c.Null()
		case counted:
			c.Array(count)
		}
		return popItems(c, c.Args[1], l, end, count)
	}
}

func listPopWaiting(end collection.End) func(*command.Call) error {
	return func(c *command.Call) error {
		pop, err := waitingPop(c)
		if err != nil {
			return err
		}
		return popFirst(c, pop, func(key []byte, l *collection.List) error {
			c.Array(2)
			c.Bulk(key)
			return popItems(c, key, l, end, 1)
		})
	}
}

func lmpop(c *command.Call) error {
	pop, err := multiPop(c, "LEFT", "RIGHT")
	if err != nil {
		return err
	}
	return popFirst(c, pop, func(key []byte, l *collection.List) error {
		n := min(pop.count, l.Len())
		c.Array(2)
		c.Bulk(key)
		c.Array(n)
		return popItems(c, key, l, collection.End(pop.low), n)
	})
}

func lmove(c *command.Call) error {
	p := c.Parse(3)
	from, to := p.Either("LEFT", "RIGHT"), p.Either("LEFT", "RIGHT")
	return moveItem(c, &p, collection.End(from), collection.End(to))
}

func rpoplpush(c *command.Call) error {
	p := c.Parse(3)
	return moveItem(c, &p, collection.Back, collection.Front)
}

// moveItem waits if p has a timeout left in it.
func moveItem(c *command.Call, p *command.Parser, from, to collection.End) error {
	var timeout time.Duration
	waits := p.More()
	if waits {
		timeout = parseTimeout(p)
	}
	if err := p.End(); err != nil {
		return err
	}
	source, err := awaited[*collection.List](c, c.Args[1])
	switch {
	case err != nil:
		return err
	case source != nil:
		return moveFrom(c, source, from, to)
	case waits && await(c, timeout, never, c.Args[1]):
	case hasWaited(c):
		c.NullArray() // Redis's null for a timeout, unlike its null for no item
	default:
		c.Null()
	}
	return nil
}

func moveFrom(c *command.Call, source *collection.List, from, to collection.End) error {
	tx, item := c.Embedded(), source.From(from, 0)
	if _, err := load[*collection.List](c, c.Args[2]); err != nil {
		return err
	}
	if err := admitMove(c, backend.List); err != nil {
		return err
	}
	effect := collection.Pop(newEffect(c), from, 1)
	// One effect rotates a list, so that a list of one item keeps its key and TTL.
	if !bytes.Equal(c.Args[1], c.Args[2]) {
		tx.Patch(c.Args[1], backend.List, effect)
		effect = newEffect(c)
	}
	tx.Patch(c.Args[2], backend.List, collection.Push(effect, to, item))
	c.Text(item)
	return nil
}
