package command

import (
	"slices"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/glob"
	"github.com/penstock-gateway/penstock/internal/service/access"
	"github.com/penstock-gateway/penstock/internal/service/pubsub"
)

const errChannelSize Error = "ERR channel or pattern is longer than 64 KiB"

func pubsubCommands() []Command {
	const flags = NoTx
	const subscribing = flags | PubSub | NoScript | NoMulti
	return []Command{
		{Name: "PUBLISH", Arity: 3, Flags: flags, Role: access.App, Run: publishCmd(pubsub.Channel),
			Syntax: "channel message", Summary: "Sends a message and answers the number of deliveries."},
		{Name: "SUBSCRIBE", Arity: -2, Flags: subscribing, Run: subscribeCmd(pubsub.Channel),
			Syntax: "channel...", Summary: "Receives the messages of channels."},
		{Name: "UNSUBSCRIBE", Arity: -1, Flags: subscribing, Run: unsubscribeCmd(pubsub.Channel),
			Syntax: "[channel...]", Summary: "Leaves these channels, or all."},
		{Name: "PSUBSCRIBE", Arity: -2, Flags: subscribing, Run: subscribeCmd(pubsub.Pattern),
			Syntax: "pattern...", Summary: "Receives the messages of the channels that match."},
		{Name: "PUNSUBSCRIBE", Arity: -1, Flags: subscribing, Run: unsubscribeCmd(pubsub.Pattern),
			Syntax: "[pattern...]", Summary: "Leaves these patterns, or all."},
		{Name: "SPUBLISH", Arity: 3, Flags: flags, Role: access.App, Run: publishCmd(pubsub.Shard),
			Syntax: "channel message", Summary: "Sends a message to a shard channel."},
		{Name: "SSUBSCRIBE", Arity: -2, Flags: subscribing, Run: subscribeCmd(pubsub.Shard),
			Syntax: "channel...", Summary: "Receives the messages of shard channels."},
		{Name: "SUNSUBSCRIBE", Arity: -1, Flags: subscribing, Run: unsubscribeCmd(pubsub.Shard),
			Syntax: "[channel...]", Summary: "Leaves these shard channels, or all."},
		{Name: "PUBSUB CHANNELS", Arity: -2, Flags: flags, Run: channelsCmd(pubsub.Channel),
			Syntax: "[pattern]", Summary: "Lists the channels that have subscribers."},
		{Name: "PUBSUB NUMSUB", Arity: -2, Flags: flags, Run: numSubCmd(pubsub.Channel),
			Syntax: "[channel...]", Summary: "Counts the subscribers of channels."},
		{Name: "PUBSUB NUMPAT", Arity: 2, Flags: flags, Run: numPatCmd,
			Summary: "Counts the patterns that have subscribers."},
		{Name: "PUBSUB SHARDCHANNELS", Arity: -2, Flags: flags, Run: channelsCmd(pubsub.Shard),
			Syntax: "[pattern]", Summary: "Lists the shard channels that have subscribers."},
		{Name: "PUBSUB SHARDNUMSUB", Arity: -2, Flags: flags, Run: numSubCmd(pubsub.Shard),
			Syntax: "[channel...]", Summary: "Counts the subscribers of shard channels."},
	}
}

func tooLongForChannel(name []byte) bool { return len(name) > core.MaxKeySize }

func publishCmd(kind pubsub.Kind) func(*Call) error {
	return func(c *Call) error {
		if tooLongForChannel(c.Args[1]) {
			return errChannelSize
		}
		deliveries, err := c.session.broker.Send(c.session.ctx, kind, string(c.Args[1]), c.Args[2])
		c.Count(deliveries)
		return err
	}
}

func subscribeCmd(kind pubsub.Kind) func(*Call) error {
	return func(c *Call) error {
		s, names := c.session, c.Args[1:]
		if slices.ContainsFunc(names, tooLongForChannel) {
			return errChannelSize
		}
		if s.topicsSize+heldSize(names) > maxHeldSize {
			return Error("ERR subscriptions are longer than 64 MiB")
		}
		if s.subscriber == nil {
			s.subscriber = s.broker.NewSubscriber(s.wake)
			s.show(func(p *profile) { p.subscribed = true })
		}
		for _, name := range names {
			if s.subscriber.Subscribe(kind, string(name)) {
				s.topicsSize += len(name) + heldOverhead
			}
			s.confirm(kind, name)
		}
		return nil
	}
}

func unsubscribeCmd(kind pubsub.Kind) func(*Call) error {
	return func(c *Call) error {
		s, names := c.session, c.Args[1:]
		if len(names) == 0 && s.Subscribed() {
			names = nil
			for _, name := range s.subscriber.Names(kind) {
				names = append(names, []byte(name))
			}
		}
		if len(names) == 0 {
			s.confirm(kind, nil)
		}
		for _, name := range names {
			if s.Subscribed() && s.subscriber.Unsubscribe(kind, string(name)) {
				s.topicsSize -= len(name) + heldOverhead
			}
			s.Deliver() // no message may follow the confirmation
			s.confirm(kind, name)
		}
		if s.topicsSize == 0 {
			s.unsubscribeAll()
		}
		return nil
	}
}

// confirm answers a change of one subscription with how many there now are.
// Shard channels are counted apart from the rest.
func (s *Session) confirm(kind pubsub.Kind, name []byte) {
	r := &s.reply
	r.aggregate('>', 3)
	r.Text(s.call.Command.WireName())
	if name == nil {
		r.Null()
	} else {
		r.Bulk(name)
	}
	switch {
	case !s.Subscribed():
		r.Count(0)
	case kind == pubsub.Shard:
		r.Count(s.subscriber.Count(kind))
	default:
		r.Count(s.subscriber.Count(pubsub.Channel) + s.subscriber.Count(pubsub.Pattern))
	}
}

// Subscribed reports whether the session has a subscription.
func (s *Session) Subscribed() bool { return s.subscriber != nil }

// Deliver adds the messages that have arrived to the replies.
func (s *Session) Deliver() {
	if !s.Subscribed() {
		return
	}
	s.runHeld()
	messages, err := s.subscriber.Take()
	if err != nil {
		s.ended = err
	}
	r := &s.reply
	for _, m := range messages {
		switch m.Kind {
		case pubsub.Pattern:
			r.aggregate('>', 4)
			r.pair("pmessage", m.Pattern)
		case pubsub.Shard:
			r.aggregate('>', 3)
			r.Text("smessage")
		default:
			r.aggregate('>', 3)
			r.Text("message")
		}
		r.Text(m.Channel)
		r.Bulk(m.Payload)
	}
}

func (s *Session) unsubscribeAll() {
	if s.Subscribed() {
		s.subscriber.Close()
		s.subscriber, s.topicsSize = nil, 0
		s.show(func(p *profile) { p.subscribed = false })
	}
}

func channelsCmd(kind pubsub.Kind) func(*Call) error {
	return func(c *Call) error {
		if len(c.Args) > 3 {
			return c.WrongArity()
		}
		names := c.session.broker.Names(kind)
		if len(c.Args) == 3 {
			names = slices.DeleteFunc(names, func(name string) bool { return !glob.Match(c.Args[2], name) })
		}
		c.Array(len(names))
		for _, name := range names {
			c.Text(name)
		}
		return nil
	}
}

func numSubCmd(kind pubsub.Kind) func(*Call) error {
	return func(c *Call) error {
		c.Array(2 * len(c.Args[2:]))
		for _, name := range c.Args[2:] {
			c.Bulk(name)
			c.Count(c.session.broker.Subscribers(kind, View(name)))
		}
		return nil
	}
}

func numPatCmd(c *Call) error {
	c.Count(len(c.session.broker.Names(pubsub.Pattern)))
	return nil
}
