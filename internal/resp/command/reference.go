package command

import (
	"bytes"
	"fmt"
	"strings"
)

//go:generate go run ./reference ../../../docs/reference/commands.md

const referenceMarker = "<!-- The rest is generated from the command table by `go generate ./internal/resp/command`. -->\n"

// Reference returns page with all that follows its marker line replaced by the
// table, one section for each family.
func (t *Table) Reference(page []byte) ([]byte, error) {
	head, _, found := bytes.Cut(page, []byte(referenceMarker))
	if !found {
		return nil, fmt.Errorf("the page lacks the line %q", referenceMarker)
	}
	w := bytes.NewBufferString(string(head) + referenceMarker)
	cell := strings.NewReplacer("|", `\|`)
	for i, cmd := range t.all {
		if i == 0 || t.all[i-1].family != cmd.family {
			fmt.Fprintf(w, "\n## %s\n\n| Command | Role | Does |\n|---|---|---|\n", cmd.family)
		}
		role := string(cmd.Role)
		if cmd.Flags&NoAuth != 0 {
			role = "none"
		}
		usage := strings.TrimSpace(cmd.Name + " " + cmd.Syntax)
		fmt.Fprintf(w, "| `%s` | %s | %s |\n", cell.Replace(usage), role, cell.Replace(cmd.Summary))
	}
	return w.Bytes(), nil
}
