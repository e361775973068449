package redis

import (
	"errors"

	"github.com/penstock-gateway/penstock/internal/resp/command"
	"github.com/penstock-gateway/penstock/internal/store/collection"
	"github.com/penstock-gateway/penstock/internal/store/collection/streams"
)

const errGroupNeedsKey command.Error = "ERR The XGROUP subcommand requires the key to exist. " +
	"Note that for CREATE you may want to use the MKSTREAM option to create an empty stream automatically."

func xgroupCommands() []command.Command {
	return []command.Command{
		{Name: "XGROUP CREATE", Arity: -5, Flags: writes, Keys: secondArg, Run: xgroupCreate,
			Syntax: "key group id | $ [MKSTREAM] [ENTRIESREAD n]", Summary: "Creates a group that delivers the entries after an ID."},
		{Name: "XGROUP SETID", Arity: -5, Flags: writes, Keys: secondArg, Run: xgroupSetID,
			Syntax: "key group id | $ [ENTRIESREAD n]", Summary: "Makes a group deliver the entries after an ID, and no others."},
		{Name: "XGROUP DESTROY", Arity: 4, Flags: writes, Keys: secondArg, Run: xgroupDestroy,
			Syntax: "key group", Summary: "Removes a group."},
		{Name: "XGROUP CREATECONSUMER", Arity: 5, Flags: writes, Keys: secondArg, Run: xgroupCreateConsumer,
			Syntax: "key group consumer", Summary: "Adds a consumer."},
		{Name: "XGROUP DELCONSUMER", Arity: 5, Flags: writes, Keys: secondArg, Run: xgroupDelConsumer,
			Syntax: "key group consumer", Summary: "Removes a consumer and forgets its pending entries."},
	}
}

func missingGroup(err error) bool {
	return errors.Is(err, streams.ErrNoStream) || errors.Is(err, streams.ErrNoGroup)
}

// subcommandGroup opens the group of "COMMAND SUBCOMMAND key group".
func subcommandGroup(c *command.Call, noStream command.Error) (streams.Group, error) {
	g, err := streams.OpenGroup(c.Embedded(), c.Args[2], string(c.Args[3]))
	switch {
	case errors.Is(err, streams.ErrNoStream):
		err = noStream
	case errors.Is(err, streams.ErrNoGroup):
		err = command.Errorf("NOGROUP No such consumer group '%s' for key name '%s'", c.Args[3], c.Args[2])
	}
	return g, err
}

// badSubcommand is Redis's error for a subcommand's unknown option, less its
// pointer to a HELP that Penstock does not have.
func badSubcommand(c *command.Call) error {
	return command.Errorf("ERR unknown subcommand or wrong number of arguments for '%s'", c.Args[1])
}

// parseGroupOptions takes what follows the ID of XGROUP CREATE or SETID.
func parseGroupOptions(c *command.Call, creating bool) (entriesRead int64, makeStream bool, err error) {
	p := c.Parse(5)
	entriesRead = collection.UnknownReads
	for p.More() {
		switch {
		case creating && p.Word("MKSTREAM"):
			makeStream = true
		case p.Valued("ENTRIESREAD", 1):
			if entriesRead = p.Int(); entriesRead < collection.UnknownReads {
				p.Fail(command.Error("ERR value for ENTRIESREAD must be positive or -1"))
			}
		default:
			p.Fail(badSubcommand(c))
		}
	}
	return entriesRead, makeStream, p.End()
}

func xgroupCreate(c *command.Call) error {
	entriesRead, makeStream, err := parseGroupOptions(c, true)
	if err != nil {
		return err
	}
	s, err := load[*collection.Stream](c, c.Args[2])
	after, ok := parseID(c.Args[4], 0)
	switch {
	case err != nil:
		return err
	case s == nil && !makeStream:
		return errGroupNeedsKey
	case string(c.Args[4]) == "$":
		after = s.History().Last
	case !ok:
		return errStreamID
	}
	err = streams.CreateGroup(c.Embedded(), c.Args[2], string(c.Args[3]), after, entriesRead)
	if errors.Is(err, streams.ErrGroupExists) {
		return command.Error("BUSYGROUP Consumer Group name already exists")
	}
	c.OK()
	return err
}

func xgroupSetID(c *command.Call) error {
	entriesRead, _, err := parseGroupOptions(c, false)
	if err != nil {
		return err
	}
	g, err := subcommandGroup(c, errGroupNeedsKey)
	if err != nil {
		return err
	}
	p, after := c.Parse(4), g.Stream().History().Last
	if !p.Word("$") {
		after = idOrEdge(&p, p.Bytes(), 0)
	}
	if p.Err() != nil {
		return p.Err()
	}
	c.OK()
	return g.Move(after, entriesRead)
}

func xgroupDestroy(c *command.Call) error {
	g, err := streams.OpenGroup(c.Embedded(), c.Args[2], string(c.Args[3]))
	switch {
	case errors.Is(err, streams.ErrNoStream):
		return errGroupNeedsKey
	case errors.Is(err, streams.ErrNoGroup):
		return c.Counted(0, nil)
	case err != nil:
		return err
	}
	return c.Counted(1, g.Destroy())
}

func xgroupCreateConsumer(c *command.Call) error {
	g, err := subcommandGroup(c, errGroupNeedsKey)
	if err != nil {
		return err
	}
	created, err := g.AddConsumer(string(c.Args[4]))
	c.Bool(created)
	return err
}

func xgroupDelConsumer(c *command.Call) error {
	g, err := subcommandGroup(c, errGroupNeedsKey)
	if err != nil {
		return err
	}
	return c.Counted(g.RemoveConsumer(string(c.Args[4])))
}
