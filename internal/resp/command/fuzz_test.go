package command_test

import (
	"bufio"
	"bytes"
	"io"
	"log/slog"
	"testing"

	"github.com/penstock-gateway/penstock/internal/resp/command"
	"github.com/penstock-gateway/penstock/internal/resp/command/redis"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/test/resptest"
)

// FuzzSession runs a few commands, one to a line, on an empty store. Unlike
// FuzzArguments it lets the fuzzer steer every word.
func FuzzSession(f *testing.F) {
	for _, lines := range []string{
		"SET k 1 PX 100 NX GET\nINCRBY k 5 MAX 9\nTRANSFER k j 2 MAX 3\nGETRANGE k -5 9\nEXPIRE k 9 GT\nSCAN 0 MATCH [a-k]* COUNT 5",
		"LIMIT k 10 1000 SLIDING COST 3 WITHRETRY\nPOLICY.CHECK p TENANT t LIMIT r token_bucket 5 1000 BURST 9 COST 2 ID a",
		"IDEM.BEGIN k f LOCK 10 RETENTION 99 ONUNKNOWN RETRY CLAIM c\nIDEM j BEGIN f o 99\nIDEM j COMPLETE f o r\nIDEM.SETTLE k ATTEMPT 1 r",
		"FILLPUT k v 99 SWR 9 KEEP 9 TAG t\nFILLGET k 9 REFRESH WITHKEPT\nINVALIDATE KEY k TAG t\nSEMAPHORE s 2 99",
		"RPUSH l a b c\nLPOS l b RANK -1 COUNT 0\nLTRIM l -9 1\nHSET h a 1\nHINCRBYFLOAT h a 1e3\nSADD s a\nSRANDMEMBER s -2",
		"ZADD z GT CH 1 a -inf b\nZRANGE z (1 -inf BYSCORE REV LIMIT 0 -1\nZUNIONSTORE y 1 z WEIGHTS 0 AGGREGATE MAX",
		"XADD x MAXLEN ~ 5 1-* f v\nXGROUP CREATE x g 0\nXREADGROUP GROUP g c COUNT 1 STREAMS x >\nXAUTOCLAIM x g d 0 0-0\nXRANGE x (0 +",
		"JOB.ADD q p DELAY 0 KEY k\nJOB.FETCH q w COUNT 2 LEASE 9000 ATTEMPTS 1\nMULTI\nJOB.DEPTH q\nEXEC",
	} {
		f.Add([]byte(lines))
	}
	f.Fuzz(func(t *testing.T, lines []byte) {
		upper := bytes.ToUpper(lines)
		if bytes.Contains(upper, []byte("SUBSCRIBE")) || bytes.Contains(upper, []byte("EVAL")) {
			t.Skip("these answer several times, or may loop until their time is up")
		}
		n, err := node.Open(node.Config{MaxMemory: 32 << 20})
		if err != nil {
			t.Fatal(err)
		}
		defer n.Close()
		s := command.NewHost(command.Config{Keyspace: redis.Families(), Node: n, Logger: slog.New(slog.DiscardHandler)}).NewSession(t.Context(), nil, nil, func() {})
		defer s.Close()
		for line := range bytes.SplitSeq(lines, []byte("\n")) {
			if s.Do(bytes.Split(line, []byte(" "))) != nil {
				s.Abandon(io.EOF)
				return
			}
			replies := bufio.NewReader(bytes.NewReader(s.Replies(false)))
			_, first := resptest.Read(replies)
			if _, rest := replies.Peek(1); first != nil || rest == nil {
				t.Fatalf("%q did not get exactly one reply: %v", line, first)
			}
			if s.Ended() != nil {
				return
			}
		}
	})
}
