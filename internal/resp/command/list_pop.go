package command

import (
	"bytes"
	"time"

	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/collection"
)

// popItems writes and removes n items, which the list must have.
func (c *Call) popItems(key []byte, l *collection.List, end collection.End, n int) error {
	if n == 0 {
		return nil
	}
	for i := range n {
		c.Text(l.From(end, i))
	}
	return c.take(key, l, collection.Pop(c.effect(), end, n))
}

func listPop(end collection.End) func(*Call) error {
	return func(c *Call) error {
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
		return c.popItems(c.Args[1], l, end, count)
	}
}

func listPopWaiting(end collection.End) func(*Call) error {
	return func(c *Call) error {
		pop, err := c.waitingPop()
		if err != nil {
			return err
		}
		return popFirst(c, pop, func(key []byte, l *collection.List) error {
			c.Array(2)
			c.Bulk(key)
			return c.popItems(key, l, end, 1)
		})
	}
}

func lmpop(c *Call) error {
	pop, err := c.multiPop("LEFT", "RIGHT")
	if err != nil {
		return err
	}
	return popFirst(c, pop, func(key []byte, l *collection.List) error {
		n := min(pop.count, l.Len())
		c.Array(2)
		c.Bulk(key)
		c.Array(n)
		return c.popItems(key, l, collection.End(pop.low), n)
	})
}

func lmove(c *Call) error {
	p := c.Parse(3)
	from, to := p.Either("LEFT", "RIGHT"), p.Either("LEFT", "RIGHT")
	return c.moveItem(&p, collection.End(from), collection.End(to))
}

func rpoplpush(c *Call) error {
	p := c.Parse(3)
	return c.moveItem(&p, collection.Back, collection.Front)
}

// moveItem waits if p has a timeout left in it.
func (c *Call) moveItem(p *Parser, from, to collection.End) error {
	var timeout time.Duration
	waits := p.More()
	if waits {
		timeout = p.Timeout()
	}
	if err := p.End(); err != nil {
		return err
	}
	source, err := awaited[*collection.List](c, c.Args[1])
	switch {
	case err != nil:
		return err
	case source != nil:
		return c.moveFrom(source, from, to)
	case waits && c.await(timeout, never, c.Args[1]):
	case c.hasWaited():
		c.NullArray() // Redis's null for a timeout, unlike its null for no item
	default:
		c.Null()
	}
	return nil
}

func (c *Call) moveFrom(source *collection.List, from, to collection.End) error {
	tx, item := c.Embedded(), source.From(from, 0)
	if _, err := load[*collection.List](c, c.Args[2]); err != nil {
		return err
	}
	if err := c.admitMove(backend.List); err != nil {
		return err
	}
	effect := collection.Pop(c.effect(), from, 1)
	// One effect rotates a list, so that a list of one item keeps its key and TTL.
	if !bytes.Equal(c.Args[1], c.Args[2]) {
		tx.Patch(c.Args[1], backend.List, effect)
		effect = c.effect()
	}
	tx.Patch(c.Args[2], backend.List, collection.Push(effect, to, item))
	c.Text(item)
	return nil
}
