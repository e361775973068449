package command

import (
	"bytes"
	"maps"
	"slices"
	"strings"
)

func introspectionCommands() []Command {
	return []Command{
		{Name: "COMMAND", Arity: -1, Flags: NoTx, Run: commandInfoCmd,
			Summary: "Describes every command: arity, flags and key positions."},
		{Name: "COMMAND INFO", Arity: -2, Flags: NoTx, Run: commandInfoCmd,
			Syntax: "[name...]", Summary: "Describes these commands."},
		{Name: "COMMAND COUNT", Arity: 2, Flags: NoTx, Run: commandCountCmd,
			Summary: "Counts the commands."},
		{Name: "COMMAND LIST", Arity: 2, Flags: NoTx, Run: commandListCmd,
			Summary: "Names the commands."},
		{Name: "COMMAND GETKEYS", Arity: -3, Flags: NoTx, Run: commandGetKeysCmd,
			Syntax: "command [arg...]", Summary: "Picks out the keys among a command's arguments."},
	}
}

func commandInfoCmd(c *Call) error {
	table := c.session.host.table
	if len(c.Args) <= 2 {
		c.describeAll(table.byName)
		return nil
	}
	c.Array(len(c.Args[2:]))
	for _, name := range c.Args[2:] {
		name, sub, isSub := bytes.Cut(name, []byte("|"))
		cmd := lookup(table.byName, name)
		if cmd != nil && isSub {
			cmd = lookup(cmd.subcommands, sub)
		}
		if cmd == nil || c.Full() {
			c.Null()
		} else {
			c.describe(cmd)
		}
	}
	return nil
}

func (r *Reply) describeAll(commands map[string]*Command) {
	r.Array(len(commands))
	for _, name := range slices.Sorted(maps.Keys(commands)) {
		r.describe(commands[name])
	}
}

func (r *Reply) describe(cmd *Command) {
	r.Array(10)
	r.Text(cmd.WireName())
	r.Count(cmd.Arity)
	flags := cmd.flagWords()
	r.Set(len(flags))
	for _, flag := range flags {
		r.Status(flag)
	}
	r.Count(cmd.Keys.First)
	r.Count(cmd.Keys.Last)
	r.Count(cmd.Keys.Step)
	r.Set(0) // ACL categories
	r.Set(0) // tips
	r.Set(0) // key specifications
	r.describeAll(cmd.subcommands)
}

// flagWords returns the flags in the words of Redis's COMMAND.
func (cmd *Command) flagWords() (words []string) {
	add := func(has bool, word string) {
		if has {
			words = append(words, word)
		}
	}
	touchesData := cmd.Flags&NoTx == 0 || cmd.Keys.Find != nil
	add(cmd.Flags&Write != 0, "write")
	add(cmd.Flags&Write == 0 && touchesData && cmd.Run != nil, "readonly")
	add(cmd.Flags&NoScript != 0, "noscript")
	add(cmd.Flags&Blocking != 0, "blocking")
	add(cmd.Flags&NoAuth != 0, "no_auth")
	add(cmd.Flags&NoMulti != 0, "no_multi")
	add(cmd.Keys.Find != nil, "movablekeys")
	return words
}

func commandCountCmd(c *Call) error {
	c.Count(len(c.session.host.table.byName))
	return nil
}

func commandListCmd(c *Call) error {
	names := slices.Sorted(maps.Keys(c.session.host.table.byName))
	c.Array(len(names))
	for _, name := range names {
		c.Text(strings.ToLower(name))
	}
	return nil
}

func commandGetKeysCmd(c *Call) error {
	args := c.Args[2:]
	cmd, err := c.session.host.table.find(args)
	if err != nil {
		return err
	}
	keys := cmd.Keys.appendKeys(nil, args)
	if len(keys) == 0 {
		return Error("ERR The command has no key arguments")
	}
	c.Array(len(keys))
	for _, key := range keys {
		c.Bulk(key)
	}
	return nil
}
