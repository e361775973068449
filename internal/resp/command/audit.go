package command

import (
	"bytes"
	"fmt"

	"github.com/penstock-gateway/penstock/internal/service/access"
)

// audit logs a command of an operator once it is permitted. That is before it
// runs, because a transaction may run it later, and a back end more than once.
func (s *Session) audit(cmd *Command, args [][]byte) {
	const mostArgs, mostBytes = 16, 512
	switch {
	case cmd.Name == "IDEM.SETTLE":
		args = args[:2] // the response is not for the log
	case cmd.Role != access.Admin:
		return
	}
	var words [][]byte
	for _, arg := range args[:min(len(args), mostArgs)] {
		words = append(words, arg[:min(len(arg), mostBytes)])
	}
	if s.host.Logger != nil {
		s.host.Logger.Info("admin command", "command", string(bytes.Join(words, []byte(" "))),
			"by", s.grant.Name, "remote", fmt.Sprint(s.remote), "namespace", s.grant.Namespace)
	}
}
