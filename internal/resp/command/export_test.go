package command

func (t *Table) All() []*Command { return t.all }

func (s *Session) SetProtocol(resp3 bool) { s.setProtocol(resp3) }
