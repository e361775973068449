package redis

import (
	"bytes"

	"github.com/penstock-gateway/penstock/internal/base/codec"
	"github.com/penstock-gateway/penstock/internal/resp/command"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// An expiryOption is the one choice of expiry that SET or GETEX may be given.
type expiryOption struct {
	word string // empty if none was given
	form timeForm
	time []byte
}

// take takes an expiry option, or the command's word that stands in for one.
func (e *expiryOption) take(p *command.Parser, instead string) bool {
	var next expiryOption
	switch {
	case p.Word("EX"):
		next = expiryOption{"EX", inSeconds, p.Bytes()}
	case p.Word("PX"):
		next = expiryOption{"PX", inMillis, p.Bytes()}
	case p.Word("EXAT"):
		next = expiryOption{"EXAT", atSeconds, p.Bytes()}
	case p.Word("PXAT"):
		next = expiryOption{"PXAT", atMillis, p.Bytes()}
	case p.Word(instead):
		next.word = instead
	default:
		return false
	}
	if e.word != "" && e.word != next.word {
		p.Fail(command.ErrSyntax)
	}
	*e = next
	return true
}

// deadline returns the time that was given, or zero.
func (e *expiryOption) deadline(c *command.Call) (int64, error) {
	if e.form.unit == 0 {
		return 0, nil
	}
	return positiveDeadline(c, e.time, e.form)
}

type setOptions struct {
	condition string // the option's word, or empty
	old       []byte // of IFEQ
	get       bool
	expiry    expiryOption
}

func (o *setOptions) parse(p command.Parser) error {
	when := func(condition string) {
		if o.condition != "" && o.condition != condition {
			p.Fail(command.ErrSyntax)
		}
		o.condition = condition
	}
	for p.More() {
		switch {
		case o.expiry.take(&p, "KEEPTTL"):
		case p.Word("GET"):
			o.get = true
		case p.Word("NX"):
			when("NX")
		case p.Word("XX"):
			when("XX")
		case p.Option("IFEQ"):
			when("IFEQ")
			o.old = p.Bytes()
		case p.Option("IFGT"):
			when("IFGT")
		case p.Option("IFLT"):
			when("IFLT")
		default:
			p.Fail(command.ErrSyntax)
		}
	}
	if o.get && o.compares() {
		p.Fail(command.ErrSyntax)
	}
	return p.End()
}

func (o *setOptions) compares() bool {
	return o.condition != "" && o.condition != "NX" && o.condition != "XX"
}

// allows reports whether the condition lets value replace old.
func (o *setOptions) allows(old str, value []byte) (bool, error) {
	switch o.condition {
	case "":
		return true, nil
	case "NX":
		return !old.exists(), nil
	case "XX":
		return old.exists(), nil
	case "IFEQ":
		return old.exists() && bytes.Equal(old.text, o.old), nil
	}
	n, ok := command.ParseInt(value)
	if !ok {
		return false, command.ErrNotInteger
	}
	stored, err := old.integer()
	return !old.exists() || n != stored && n > stored == (o.condition == "IFGT"), err
}

func setCmd(c *command.Call) error {
	key, value := c.Args[1], c.Args[2]
	var o setOptions
	if err := o.parse(c.Parse(3)); err != nil {
		return err
	}
	expires, err := o.expiry.deadline(c)
	if err != nil {
		return err
	}
	var old str
	keepTTL := o.expiry.word == "KEEPTTL"
	if o.get || o.compares() {
		if old, err = loadStr(c, key); err != nil {
			return err
		}
	} else if o.condition != "" || keepTTL {
		old.Value = c.Tx.Get(key)
	}
	allowed, err := o.allows(old, value)
	if allowed && !o.get {
		c.OK()
	} else {
		c.BulkOrNull(old.text, o.get && old.exists())
	}
	if err != nil || !allowed {
		return err
	}
	if keepTTL {
		expires = old.Expires
	}
	return storeStr(c, key, value, expires)
}

func setExCmd(form timeForm) func(*command.Call) error {
	return func(c *command.Call) error {
		p := c.Parse(2)
		expires, value := parseDeadline(&p, form), p.Bytes()
		if err := p.End(); err != nil {
			return err
		}
		c.OK()
		return storeStr(c, c.Args[1], value, expires)
	}
}

func msetCmd(onlyIfMissing bool) func(*command.Call) error {
	return func(c *command.Call) error {
		if len(c.Args)%2 == 0 {
			return c.WrongArity()
		}
		for i := 1; i < len(c.Args); i += 2 {
			if onlyIfMissing && c.Tx.Get(c.Args[i]).Kind != backend.None {
				c.Bool(false)
				return nil
			}
			if err := admitStr(c, c.Args[i]); err != nil {
				return err
			}
		}
		for i := 1; i < len(c.Args); i += 2 {
			putStr(c, c.Args[i], c.Args[i+1], 0)
		}
		if onlyIfMissing {
			c.Bool(true)
		} else {
			c.OK()
		}
		return nil
	}
}

func setVersionCmd(c *command.Call) error {
	key := c.Args[1]
	p := c.Parse(3)
	var expected, current int64
	if p.More() {
		expected = p.Between("version", 0, never)
	}
	if err := p.End(); err != nil {
		return err
	}
	old, err := loadStr(c, key)
	if err != nil {
		return err
	}
	if old.Kind == backend.Versioned {
		in := codec.NewReader(old.Data)
		if current = in.Int(); current != expected {
			return command.Error("ERR version mismatch")
		}
	}
	if err := c.Tx.Admit(key, backend.Versioned, backend.Synced); err != nil {
		return err
	}
	data := append(codec.AppendInt(c.Tx.Scratch(), current+1), c.Args[2]...)
	c.Tx.Put(key, backend.Value{Kind: backend.Versioned, Data: data}, backend.Synced)
	c.Int(current + 1)
	return nil
}

func delIfEqualCmd(c *command.Call) error {
	if !command.IsWord(c.Args[2], "IFEQ") {
		return command.ErrSyntax
	}
	s, err := loadStr(c, c.Args[1])
	equal := s.exists() && bytes.Equal(s.text, c.Args[3])
	c.Bool(equal)
	if !equal {
		return err
	}
	return deleteKey(c, c.Args[1])
}
