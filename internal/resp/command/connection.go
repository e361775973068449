package command

import (
	"math"

	"github.com/penstock-gateway/penstock/internal/service/access"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/embedded"
)

// redisVersion is the Redis whose behaviour the commands have. Clients choose
// their commands by it.
const redisVersion = "7.2.0"

const (
	errWrongPass Error = "WRONGPASS invalid username-password pair or user is disabled."
	errDatabase  Error = "ERR DB index is out of range"
)

func connectionCommands() []Command {
	const handshake = NoTx | NoAuth | NoScript
	return []Command{
		{Name: "AUTH", Arity: -2, Flags: handshake | NoMulti, Run: authCmd,
			Syntax: "[name] secret", Summary: "Shows an access key, which sets the connection's role and namespace."},
		{Name: "HELLO", Arity: -1, Flags: handshake | NoMulti, Run: helloCmd,
			Syntax: "[2 | 3 [AUTH name secret] [SETNAME name]]", Summary: "Chooses the protocol and describes the server."},
		{Name: "PING", Arity: -1, Flags: NoTx | PubSub, Run: pingCmd,
			Syntax: "[message]", Summary: "Answers `PONG`, or the message. A node that cannot reach its Valkey answers `UNAVAILABLE`."},
		{Name: "ECHO", Arity: 2, Flags: NoTx, Run: echoCmd,
			Syntax: "message", Summary: "Answers the message."},
		{Name: "SELECT", Arity: 2, Flags: NoTx, Run: selectCmd,
			Syntax: "db", Summary: "Chooses one of the namespace's 16 databases."},
		{Name: "RESET", Arity: 1, Flags: handshake | Unqueued | PubSub, Run: resetCmd,
			Summary: "Makes the connection as new."},
		{Name: "QUIT", Arity: -1, Flags: handshake | Unqueued | PubSub, Run: quitCmd,
			Summary: "Closes the connection."},
	}
}

func authCmd(c *Call) error {
	name := []byte("default")
	switch len(c.Args) {
	case 2:
	case 3:
		name = c.Args[1]
	default:
		return ErrSyntax
	}
	if err := c.session.signIn(name, c.Args[len(c.Args)-1]); err != nil {
		return err
	}
	c.OK()
	return nil
}

// signIn takes the grant of a secret. Clients that were given no name send
// "default", which therefore stands for any.
func (s *Session) signIn(name, secret []byte) error {
	grant, ok := s.host.Keys.Authenticate(string(secret))
	if !ok || string(name) != "default" && string(name) != grant.Name {
		return errWrongPass
	}
	s.adopt(grant)
	return nil
}

// signOut leaves the session with what a client gets without a key.
func (s *Session) signOut() {
	grant, ok := s.host.Keys.Authenticate("")
	if !ok {
		grant = access.Grant{}
	}
	s.adopt(grant)
}

func (s *Session) adopt(grant access.Grant) {
	if grant.Namespace != s.grant.Namespace || !grant.Role.Covers(access.Read) {
		s.enter(grant.Namespace)
	}
	s.grant = grant
	s.stopGrant()
	s.stopGrant = func() {}
	if grant.Revoked == nil {
		return
	}
	stop := make(chan struct{})
	s.stopGrant = func() { close(stop) }
	go func() {
		select {
		case <-grant.Revoked:
			s.wake()
		case <-stop:
		}
	}()
}

// enter moves the session to a namespace, or to none, taking nothing along.
func (s *Session) enter(namespace string) {
	s.settle()
	s.call.mark = len(s.reply.buf)
	s.multi.loseWatches()
	s.stopHolding()
	s.unsubscribeAll()
	s.show(func(p *profile) { p.namespace = namespace })
	s.call.Namespace = namespace
	s.space, s.embedded, s.distant, s.broker = nil, nil, nil, nil
	if namespace == "" {
		return
	}
	n := s.host.Node
	s.space, s.broker = n.Backend.Namespace(namespace), n.Events.Namespace(namespace)
	s.distant, _ = s.space.(backend.Remote)
	s.embedded, _ = s.space.(*embedded.Namespace)
}

func helloCmd(c *Call) error {
	s := c.session
	version := int64(s.protocol())
	var user, secret, name []byte
	p := c.Parse(1)
	if p.More() {
		if version = p.IntOr(-math.MaxInt64, math.MaxInt64, "ERR Protocol version is not an integer or out of range"); version != 2 && version != 3 {
			p.Fail(Error("NOPROTO unsupported protocol version"))
		}
	}
	for p.More() {
		switch {
		case p.Word("AUTH"):
			user, secret = p.Bytes(), p.Bytes()
		case p.Word("SETNAME"):
			name = p.label("Client names")
		default:
			p.Fail(Errorf("ERR Syntax error in HELLO option '%.128s'", p.Bytes()))
		}
	}
	if err := p.End(); err != nil {
		return err
	}
	if secret != nil {
		if err := s.signIn(user, secret); err != nil {
			return err
		}
	}
	if !s.Authenticated() {
		return Error("NOAUTH HELLO must be called with the client already authenticated, or with its AUTH option")
	}
	if name != nil {
		s.show(func(p *profile) { p.name = string(name) })
	}
	s.setProtocol(version == 3)

	c.Map(7)
	c.pair("server", "penstock")
	c.pair("version", redisVersion)
	c.Text("proto")
	c.Int(version)
	c.Text("id")
	c.Int(s.id)
	c.pair("mode", "standalone")
	c.pair("role", "master")
	c.Text("modules")
	c.Array(0)
	return nil
}

func (r *Reply) pair(name, value string) {
	r.Text(name)
	r.Text(value)
}

func (s *Session) protocol() int {
	if s.reply.resp3 {
		return 3
	}
	return 2
}

func (s *Session) setProtocol(resp3 bool) {
	s.reply.resp3 = resp3
	s.show(func(p *profile) { p.resp3 = resp3 })
}

func (s *Session) setDB(db int) {
	s.call.DB = db
	s.show(func(p *profile) { p.db = db })
}

func pingCmd(c *Call) error {
	var message []byte
	if len(c.Args) > 2 {
		return c.WrongArity()
	} else if len(c.Args) == 2 {
		message = c.Args[1]
	}
	if err := c.Node.Backend.Lost(); err != nil && !c.session.Subscribed() {
		return err // so that clients and load balancers leave for another node
	}
	switch {
	case c.session.Subscribed() && !c.resp3 && !c.nested:
		c.Array(2)
		c.Text("pong")
		c.Bulk(message)
	case len(c.Args) == 1:
		c.Status("PONG")
	default:
		c.Bulk(message)
	}
	return nil
}

func echoCmd(c *Call) error {
	c.Bulk(c.Args[1])
	return nil
}

func selectCmd(c *Call) error {
	p := c.Parse(1)
	db := p.Database()
	if err := p.End(); err != nil {
		return err
	}
	if c.nested {
		c.DB = db
		c.Embedded().Select(db)
	} else {
		c.session.setDB(db)
	}
	c.OK()
	return nil
}

func resetCmd(c *Call) error {
	s := c.session
	s.unsubscribeAll()
	s.signOut()
	s.multi.reset()
	s.setDB(0)
	s.setProtocol(false)
	s.defers = false
	s.show(func(p *profile) { p.name = "" })
	c.Status("RESET")
	return nil
}

func quitCmd(c *Call) error {
	c.session.ended = errQuit
	c.OK()
	return nil
}
