package admin

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/penstock-gateway/penstock/internal/config"
)

// A table says how to print one list of a reply as text.
type table struct {
	member  string // that holds the list
	columns string // members of a row, by their paths; "title=path" renames one
	empty   string // said in place of no rows
}

func (s *Session) printJSON(reply object) error {
	encoder := json.NewEncoder(s.Out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(reply)
}

func (s *Session) printLine(reply object, line string) error {
	if s.JSON {
		return s.printJSON(reply)
	}
	_, err := fmt.Fprintln(s.Out, line)
	return err
}

func (s *Session) printTable(reply object, t table) error {
	if s.JSON {
		return s.printJSON(reply)
	}
	rows := objects(reply[t.member])
	if len(rows) == 0 {
		_, err := fmt.Fprintln(s.Err, t.empty)
		return err
	}
	lines := make([][]string, 1+len(rows))
	for column := range strings.FieldsSeq(t.columns) {
		title, member, renamed := strings.Cut(column, "=")
		if !renamed {
			member = title
		}
		lines[0] = append(lines[0], strings.ToUpper(strings.TrimSuffix(title, "_ms")))
		for i, row := range rows {
			lines[1+i] = append(lines[1+i], cell(member, at(row, member)))
		}
	}
	return s.align(lines)
}

// printObject gives each value a line, after its path.
func (s *Session) printObject(reply object) error {
	if s.JSON {
		return s.printJSON(reply)
	}
	delete(reply, "etag")
	return s.align(flatten("", reply))
}

func (s *Session) align(lines [][]string) error {
	w := tabwriter.NewWriter(s.Out, 0, 0, 2, ' ', 0)
	for _, line := range lines {
		fmt.Fprintln(w, strings.Join(line, "\t"))
	}
	return w.Flush()
}

func flatten(name string, value any) (lines [][]string) {
	if o, ok := value.(object); ok {
		for _, member := range slices.Sorted(maps.Keys(o)) {
			lines = append(lines, flatten(strings.TrimPrefix(name+"."+member, "."), o[member])...)
		}
		return lines
	}
	for i, row := range objects(value) {
		lines = append(lines, flatten(fmt.Sprintf("%s[%d]", name, i), row)...)
	}
	if lines != nil {
		return lines
	}
	return [][]string{{Quote(strings.TrimSuffix(name, "_ms")), cell(name, value)}}
}

// at follows a dotted path. Through a list, it gives that member of each item.
func at(value any, path string) any {
	if path == "" {
		return value
	}
	if list, ok := value.([]any); ok {
		each := make([]any, len(list))
		for i, item := range list {
			each[i] = at(item, path)
		}
		return each
	}
	member, rest, _ := strings.Cut(path, ".")
	o, _ := value.(object)
	if o["unlimited"] == true && (path == "limit" || path == "capacity" || path == "remaining") {
		return "unlimited"
	}
	return at(o[member], rest)
}

// cell writes a value for people. The member's name says what a number is.
func cell(member string, value any) string {
	switch v := value.(type) {
	case string:
		if t, err := time.Parse(time.RFC3339Nano, v); err == nil && slices.Contains(timeMembers(), member) {
			return t.Format(time.RFC3339)
		}
		return Quote(v)
	case bool:
		return map[bool]string{true: "yes", false: "no"}[v]
	case json.Number:
		return number(member, v)
	case []any:
		cells := make([]string, len(v))
		for i, item := range v {
			cells[i] = cell(member, item)
		}
		if len(cells) > 0 {
			return strings.Join(cells, ",")
		}
	}
	return "-"
}

// timeMembers are shown to the second.
func timeMembers() []string {
	return []string{"time", "began", "died", "expires", "until", "fresh_until", "locked_until"}
}

func number(member string, n json.Number) string {
	if ms, err := n.Int64(); err == nil && strings.HasSuffix(member, "_ms") {
		return config.FormatDuration(time.Duration(ms) * time.Millisecond)
	}
	if share, err := n.Float64(); err == nil && member == "share" {
		return fmt.Sprintf("%d%%", int(share*100)) // rounded down, so that 100% means used up
	}
	return n.String()
}

// Quote keeps text that came from a server's users from driving the terminal,
// or from passing for another row or column.
func Quote(s string) string {
	if s == "" || s == "-" || s[0] == '"' || s != strings.TrimSpace(s) || strings.Contains(s, "  ") ||
		strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(s)
	}
	return s
}
