package command_test

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/penstock-gateway/penstock/internal/resp/command"
	"github.com/penstock-gateway/penstock/internal/resp/command/redis"
	"github.com/penstock-gateway/penstock/internal/test/contract"
)

func TestCommandsKeepToTheirRecord(t *testing.T) {
	option := regexp.MustCompile(`\b[A-Z][A-Z_-]+\b`)
	var lines []string
	for _, cmd := range command.NewTable(redis.Families()).All() {
		lines = append(lines, fmt.Sprintf("%s: role %s, at least %d words", cmd.Name, cmd.Role, max(cmd.Arity, -cmd.Arity)))
		for _, word := range option.FindAllString(cmd.Syntax, -1) {
			lines = append(lines, cmd.Name+": takes "+word)
		}
	}
	contract.Check(t, "../../test/contract/records/resp.txt", lines)
}
