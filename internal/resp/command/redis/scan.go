package redis

import (
	"math"
	"strconv"

	"github.com/penstock-gateway/penstock/internal/base/glob"
	"github.com/penstock-gateway/penstock/internal/resp/command"
)

// scanArgs holds the arguments that SCAN and its relatives share.
type scanArgs struct {
	cursor  uint64
	count   int
	pattern []byte // nil matches everything
}

// parseScan takes a cursor and its MATCH and COUNT. Other, if not nil, is offered
// every further option and reports whether it took it.
func parseScan(p *command.Parser, other func() bool) scanArgs {
	cursor, err := strconv.ParseUint(string(p.Bytes()), 10, 64)
	if err != nil {
		p.Fail(errCursor)
	}
	s := scanArgs{cursor: cursor, count: 10}
	for p.More() {
		switch {
		case p.Word("MATCH"):
			s.pattern = p.Bytes()
		case p.Word("COUNT"):
			if s.count = int(min(p.Int(), math.MaxInt32)); s.count < 1 {
				p.Fail(command.ErrSyntax)
			}
		case other == nil || !other():
			p.Fail(command.ErrSyntax)
		}
	}
	return s
}

func (s scanArgs) matches(name []byte) bool { return s.pattern == nil || glob.Match(s.pattern, name) }
