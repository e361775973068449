package command

import (
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/access"
	"github.com/penstock-gateway/penstock/internal/service/ops"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

func idempotencyCommands() []Command {
	return []Command{
		{Name: "IDEM", Arity: -5, Flags: Write | Overlaps, Keys: OneKey, Run: idemCmd,
			Syntax:  "key BEGIN fingerprint owner ttl_ms | key COMPLETE fingerprint owner result | key ABORT fingerprint owner",
			Summary: "Claims, completes or frees a record under an owner of the caller's choosing."},
		{Name: "IDEM.BEGIN", Arity: -3, Flags: Write | Blocking | Overlaps, Keys: OneKey, Run: idemBeginCmd,
			Syntax:  "key fingerprint [LOCK ms] [RETENTION ms] [WAIT ms] [ONUNKNOWN HOLD | RETRY] [CLAIM id] [CREDENTIAL digest] [METHOD method] [PATH path] [DATABASE name] [RESOLVER name about] [PEEK [KEEP ms]] [MAXSIZE bytes]",
			Summary: "Claims a key and answers a token, or reports what became of an earlier claim."},
		{Name: "IDEM.RENEW", Arity: 3, Flags: Write | Overlaps, Keys: OneKey, Run: tokenCmd(ops.Renew),
			Syntax: "key token", Summary: "Restarts the owner's lock."},
		{Name: "IDEM.COMPLETE", Arity: 4, Flags: Write | Overlaps, Keys: OneKey, Run: idemCompleteCmd,
			Syntax: "key token result", Summary: "Stores the result that every retry will get."},
		{Name: "IDEM.ABORT", Arity: 3, Flags: Write | Overlaps, Keys: OneKey, Run: tokenCmd(ops.Abort),
			Syntax: "key token", Summary: "Says that the attempt had no effect, and puts the key back as it was."},
		{Name: "IDEM.ABANDON", Arity: 3, Flags: Write | Overlaps, Keys: OneKey, Run: tokenCmd(ops.Abandon),
			Syntax: "key token", Summary: "Says that the outcome of the attempt is unknown."},
		{Name: "IDEM.INSPECT", Arity: 2, Flags: Overlaps, Keys: OneKey, Run: idemInspectCmd,
			Syntax: "key", Summary: "Answers a record's state, the ID of its latest attempt, its method and its path."},
		{Name: "IDEM.SETTLE", Arity: -2, Flags: Write | Overlaps, Keys: OneKey, Run: idemSettleCmd,
			Syntax: "key ATTEMPT id [result]", Summary: "Gives the unknown outcome of that attempt a result, or frees its key."},
		{Name: "IDEM.ASK", Arity: 2, Flags: Write | NoTx | NoMulti | NoScript, Run: idemAskCmd,
			Syntax: "resolver", Summary: "Takes the turn to ask a resolver about an unknown outcome, and answers the key, the attempt's ID and number, and what it was about."},
		{Name: "IDEM.POSTPONE", Arity: 4, Flags: Write | Overlaps, Keys: OneKey, Run: attemptCmd(ops.Postpone),
			Syntax: "key ATTEMPT id", Summary: "Ends a turn to ask in which the resolver gave no answer."},
		{Name: "IDEM.FORGET", Arity: 4, Flags: Write | Overlaps, Role: access.Admin, Keys: OneKey, Run: attemptCmd(ops.Forget),
			Syntax: "key ATTEMPT id", Summary: "Frees a key that the attempt has completed, so that a retry runs again."},
		{Name: "ONCE", Arity: 3, Flags: Write | Overlaps, Keys: OneKey, Run: onceCmd,
			Syntax: "key ttl_ms", Summary: "Answers 1 to the first caller and 0 to the rest, until the key expires."},
	}
}

// tokenCmd is the handler of a command that takes only a key and a token.
func tokenCmd(op func(tx backend.Tx, key []byte, token core.Token) error) func(*Call) error {
	return func(c *Call) error {
		p := c.Parse(2)
		token := p.Token()
		if err := p.End(); err != nil {
			return err
		}
		return c.Owned(op(c.Tx, c.Args[1], token))
	}
}

func idemCmd(c *Call) error {
	key, verb, fingerprint, owner := c.Args[1], c.Args[2], c.Args[3], c.Args[4]
	p := c.Parse(5)
	switch {
	case IsWord(verb, "BEGIN"):
		ttl := p.Millis("ttl_ms")
		if err := p.End(); err != nil {
			return err
		}
		claim, err := ops.BeginAs(c.Tx, key, fingerprint, owner, ttl)
		return c.claim(claim, err)
	case IsWord(verb, "COMPLETE") && p.Left() == 1:
		return c.Owned(ops.CompleteAs(c.Tx, key, fingerprint, owner, p.Bytes()))
	case IsWord(verb, "ABORT") && p.Left() == 0:
		return c.Owned(ops.AbortAs(c.Tx, key, fingerprint, owner))
	}
	return ErrSyntax
}

func idemBeginCmd(c *Call) error {
	req := core.Request{Fingerprint: View(c.Args[2])}
	p, maxSize := c.Parse(3), 0
	for p.More() {
		switch {
		case p.Option("MAXSIZE"):
			maxSize = p.maxSize()
		case p.Option("LOCK"):
			req.Lock = p.Millis("LOCK")
		case p.Option("RETENTION"):
			req.Retention = p.Millis("RETENTION")
		case p.Option("WAIT"):
			req.Wait = p.Wait()
		case p.Option("CLAIM"):
			req.ClaimID = View(p.Bytes())
		case p.Option("CREDENTIAL"):
			req.Credential = View(p.Bytes())
		case p.Option("METHOD"):
			req.Method = View(p.Bytes())
		case p.Option("PATH"):
			req.Path = View(p.Bytes())
		case p.Option("DATABASE"):
			req.Database = View(p.Bytes())
		case p.Option("RESOLVER"):
			req.Resolver, req.About = View(p.Bytes()), View(p.Bytes())
		case p.Option("PEEK"):
			req.Peek = true
		case p.Option("KEEP"):
			req.Keep = p.Millis("KEEP")
		case p.Option("ONUNKNOWN"):
			if p.Word("RETRY") {
				req.OnUnknown = core.Retry
			} else if !p.Word("HOLD") {
				p.Fail(Error("ERR ONUNKNOWN must be HOLD or RETRY"))
			}
		default:
			p.Fail(ErrSyntax)
		}
	}
	if err := p.End(); err != nil {
		return err
	}
	claim, err := ops.BeginWithin(c.Tx, c.Args[1], req, c.WaitBudget(), maxSize)
	if maxSize > 0 && len(claim.Result) > maxSize {
		c.tooLarge(len(claim.Result))
		return err
	}
	return c.claim(claim, err)
}

func (c *Call) claim(claim core.Claim, err error) error {
	switch {
	case err != nil:
		return err
	case claim.Token != 0:
		c.Array(3)
		c.Text(string(claim.State))
		c.Int(int64(claim.Token))
		c.Count(claim.Attempt)
	case claim.State == core.Unclaimed && claim.Attempt > 0:
		c.Array(2)
		c.Text(string(claim.State))
		c.Count(claim.Attempt)
	case claim.Question != nil:
		c.question(string(claim.State), claim.Question)
	case claim.State == core.Completed:
		c.unchanged = true
		c.Array(2)
		c.Text(string(claim.State))
		c.Bulk(claim.Result)
	default:
		c.Array(1)
		c.Text(string(claim.State))
	}
	return nil
}

// question writes a question after its key, or after the state of a claim.
func (r *Reply) question(first string, q *core.Question) {
	r.Array(4)
	r.Text(first)
	r.Int(int64(q.AttemptID))
	r.Count(q.Attempt)
	r.Text(q.About)
}

func idemAskCmd(c *Call) error {
	question, err := ops.NextQuestion(c.Context(), c.Space(), c.DB, string(c.Args[1]))
	if question == nil {
		c.NullArray()
		return err
	}
	c.question(question.Key, question)
	return nil
}

func idemCompleteCmd(c *Call) error {
	p := c.Parse(2)
	token, result := p.Token(), p.Bytes()
	if err := p.End(); err != nil {
		return err
	}
	return c.Owned(ops.Complete(c.Tx, c.Args[1], token, result))
}

func idemInspectCmd(c *Call) error {
	record, err := ops.Inspect(c.Tx, c.Args[1])
	c.Array(4)
	c.Text(string(record.State))
	c.Int(int64(record.AttemptID))
	c.Text(record.Method)
	c.Text(record.Path)
	return err
}

// attempt takes the words that name an attempt.
func (p *Parser) attempt() core.Token {
	if !p.Word("ATTEMPT") {
		p.Fail(Error("ERR name the attempt with ATTEMPT and the ID that IDEM.INSPECT answers"))
	}
	return p.Token()
}

func idemSettleCmd(c *Call) error {
	p := c.Parse(2)
	attempt := p.attempt()
	var result []byte
	ran := p.More()
	if ran {
		result = p.Bytes()
	}
	if err := p.End(); err != nil {
		return err
	}
	if ran {
		return c.Owned(ops.Settle(c.Tx, c.Args[1], attempt, result))
	}
	return c.Owned(ops.Free(c.Tx, c.Args[1], attempt))
}

// attemptCmd is the handler of a command that takes only a key and an attempt.
func attemptCmd(op func(tx backend.Tx, key []byte, attempt core.Token) error) func(*Call) error {
	return func(c *Call) error {
		p := c.Parse(2)
		attempt := p.attempt()
		if err := p.End(); err != nil {
			return err
		}
		return c.Owned(op(c.Tx, c.Args[1], attempt))
	}
}

func onceCmd(c *Call) error {
	p := c.Parse(2)
	ttl := p.Millis("ttl_ms")
	if err := p.End(); err != nil {
		return err
	}
	first, err := ops.Once(c.Tx, c.Args[1], ttl)
	c.Bool(first)
	return err
}
