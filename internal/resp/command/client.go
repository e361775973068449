package command

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// maxLabelSize bounds what a client may say of itself.
const maxLabelSize = 1 << 10

// A profile is what other sessions may know of a session.
type profile struct {
	namespace           string
	name                string
	library, libVersion string
	db                  int
	resp3, subscribed   bool
}

func (s *Session) profile() profile {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shown
}

func (s *Session) show(change func(*profile)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.shown)
}

func clientCommands() []Command {
	const flags = NoTx | NoScript
	return []Command{
		{Name: "CLIENT ID", Arity: 2, Flags: flags, Run: clientIDCmd,
			Summary: "Answers the connection's number."},
		{Name: "CLIENT SETNAME", Arity: 3, Flags: flags, Run: clientSetNameCmd,
			Syntax: "name", Summary: "Names the connection."},
		{Name: "CLIENT GETNAME", Arity: 2, Flags: flags, Run: clientGetNameCmd,
			Summary: "Answers the connection's name."},
		{Name: "CLIENT SETINFO", Arity: 4, Flags: flags, Run: clientSetInfoCmd,
			Syntax: "LIB-NAME name | LIB-VER version", Summary: "Records which library the client uses."},
		{Name: "CLIENT DEFER", Arity: 2, Flags: flags | NoMulti, Run: clientDeferCmd,
			Summary: "Lets a reply that would wait for a silent near cache come at once, after a line `DEFER ms` that tells the client to wait instead."},
		{Name: "CLIENT INFO", Arity: 2, Flags: flags, Run: clientInfoCmd,
			Summary: "Describes the connection."},
		{Name: "CLIENT LIST", Arity: 2, Flags: flags, Run: clientListCmd,
			Summary: "Describes the connections of the namespace."},
	}
}

// label takes a name that CLIENT LIST can show as one word.
func (p *Parser) label(what string) []byte {
	label := p.Bytes()
	if slices.ContainsFunc(label, func(b byte) bool { return b < '!' || b > '~' }) {
		p.Fail(Errorf("ERR %s cannot contain spaces, newlines or special characters.", what))
	} else if len(label) > maxLabelSize {
		p.Fail(Errorf("ERR %s cannot be longer than %d bytes.", what, maxLabelSize))
	}
	return label
}

func clientIDCmd(c *Call) error {
	c.Int(c.session.id)
	return nil
}

func clientSetNameCmd(c *Call) error {
	return setLabel(c, "Client names", func(p *profile, label string) { p.name = label })
}

func clientSetInfoCmd(c *Call) error {
	switch {
	case IsWord(c.Args[2], "LIB-NAME"):
		return setLabel(c, "lib-name", func(p *profile, label string) { p.library = label })
	case IsWord(c.Args[2], "LIB-VER"):
		return setLabel(c, "lib-ver", func(p *profile, label string) { p.libVersion = label })
	}
	return Errorf("ERR Unrecognized option '%.128s'", c.Args[2])
}

func setLabel(c *Call, what string, set func(*profile, string)) error {
	p := c.Parse(len(c.Args) - 1)
	label := string(p.label(what))
	if err := p.End(); err != nil {
		return err
	}
	c.session.show(func(p *profile) { set(p, label) })
	c.OK()
	return nil
}

func clientGetNameCmd(c *Call) error {
	if name := c.session.profile().name; name != "" {
		c.Text(name)
	} else {
		c.Null()
	}
	return nil
}

func clientInfoCmd(c *Call) error {
	c.Text(c.session.describe())
	return nil
}

func clientListCmd(c *Call) error {
	var list strings.Builder
	for _, s := range c.session.host.sessionsIn(c.Namespace) {
		list.WriteString(s.describe())
	}
	c.Text(list.String())
	return nil
}

// describe may be called by any session.
func (s *Session) describe() string {
	p := s.profile()
	flags, protocol := "N", 2
	if s.parked.Load() {
		flags = "b"
	} else if p.subscribed {
		flags = "P"
	}
	if p.resp3 {
		protocol = 3
	}
	return fmt.Sprintf("id=%d addr=%s laddr=%s name=%s age=%d flags=%s db=%d resp=%d lib-name=%s lib-ver=%s\n",
		s.id, s.remote, s.local, p.name, time.Since(s.opened)/time.Second, flags, p.db, protocol, p.library, p.libVersion)
}
