package command_test

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"log/slog"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/resp/command"
	"github.com/penstock-gateway/penstock/internal/resp/command/redis"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/test/resptest"
)

func TestReferenceIsCurrent(t *testing.T) {
	page, err := os.ReadFile("../../../docs/reference/commands.md")
	if err != nil {
		t.Fatal(err)
	}
	if want, err := command.NewTable(redis.Families()).Reference(page); err != nil || !bytes.Equal(page, want) {
		t.Errorf("docs/reference/commands.md is out of date (%v): run go generate ./internal/resp/command", err)
	}
}

func TestNumbers(t *testing.T) {
	for text := range strings.SplitSeq("0,7,-7,9223372036854775807,-9223372036854775808", ",") {
		if n, ok := command.ParseInt([]byte(text)); !ok || strconv.FormatInt(n, 10) != text {
			t.Errorf("ParseInt(%q) = %d, %v", text, n, ok)
		}
	}
	for text := range strings.SplitSeq(",-,-0,01,+1, 1,1 ,1.0,9223372036854775808,-9223372036854775809,18446744073709551617", ",") {
		if n, ok := command.ParseInt([]byte(text)); ok {
			t.Errorf("ParseInt(%q) = %d, want a refusal", text, n)
		}
	}
	for f, want := range map[float64]string{
		1: "1", -2.5: "-2.5", 0.1: "0.1", 1e-5: "0.00001", 1e-7: "1e-7", 0.0001234567: "1.234567e-4",
		1e18: "1000000000000000000", 1e19: "1e+19", 1.5e300: "1.5e+300", 1234.5678901: "1234.5678901",
		math.Inf(-1): "-inf",
	} {
		if got := string(command.AppendFloat(nil, f)); got != want {
			t.Errorf("AppendFloat(%v) = %s, want %s", f, got, want)
		}
	}
}

// FuzzArguments calls every command with arguments picked from the words of its
// syntax and some awkward values. Each must answer with exactly one reply.
func FuzzArguments(f *testing.F) {
	for seed := range uint64(4) {
		f.Add(seed, "\r\n")
	}
	f.Fuzz(func(t *testing.T, seed uint64, extra string) {
		n, err := node.Open(node.Config{})
		if err != nil {
			t.Fatal(err)
		}
		defer n.Close()
		host := command.NewHost(command.Config{Keyspace: redis.Families(), Node: n, Logger: slog.New(slog.DiscardHandler)})
		all := command.NewTable(host.Keyspace).All()
		random := rand.New(rand.NewPCG(seed, 0))
		for range 20 * len(all) {
			cmd := all[random.IntN(len(all))]
			if strings.HasSuffix(cmd.Name, "SUBSCRIBE") { // these answer once for each argument
				continue
			}
			args := randomArguments(random, cmd, extra)
			s := host.NewSession(t.Context(), nil, nil, func() {})
			s.SetProtocol(random.IntN(2) == 0)
			if s.Do(args) != nil {
				s.Abandon(io.EOF)
			}
			replies := bufio.NewReader(bytes.NewReader(s.Replies(false)))
			s.Close()
			_, first := resptest.Read(replies)
			if _, second := replies.Peek(1); first != nil || !errors.Is(second, io.EOF) {
				t.Fatalf("%q did not get exactly one reply: %v", args, first)
			}
		}
	})
}

func randomArguments(random *rand.Rand, cmd *command.Command, extra string) [][]byte {
	values := []string{"", "a", "b", "0", "1", "1", "2", "-1", "1.5", "*", "-", "+", "inf", "9223372036854775807", extra}
	words := strings.FieldsFunc(cmd.Syntax, func(r rune) bool { return r < 'A' || r > 'Z' })
	args := bytes.Fields([]byte(cmd.Name))
	count := cmd.Arity
	if count < 0 {
		count = -count + random.IntN(3)*random.IntN(4)
	}
	for len(args) < count {
		from := values
		if len(words) > 0 && len(args) > 1 && random.IntN(3) == 0 {
			from = words
		}
		args = append(args, []byte(from[random.IntN(len(from))]))
	}
	return args
}
