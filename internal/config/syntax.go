package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Bounds on a file.
const (
	MaxSize  = 16 << 20 // bytes
	maxDepth = 128

	// maxAliased bounds the values that aliases may add to those written out.
	maxAliased = 4 << 20
)

// A syntaxError is a fault that keeps a file from being read as a tree.
type syntaxError struct {
	line    int
	message string
}

// parseTree reads YAML or JSON into one kind of tree, which knows its lines.
func parseTree(name string, data []byte) (*yaml.Node, *syntaxError) {
	data, err := decodeText(data)
	if err != nil {
		return nil, &syntaxError{message: err.Error()}
	}
	if fault := checkText(data); fault != nil {
		return nil, fault
	}
	parse := parseYAML
	if strings.EqualFold(filepath.Ext(name), ".json") || json.Valid(data) {
		parse = parseJSON // the YAML parser refuses some JSON, such as surrogate pairs
	}
	root, fault := parse(data)
	if fault != nil {
		return nil, fault
	}
	m := measure{anchors: map[*yaml.Node]*extent{}}
	_, fault = m.walk(root, 0)
	return root, fault
}

// decodeText returns a file as UTF-8, going by its byte order mark if it has one.
func decodeText(data []byte) ([]byte, error) {
	if len(data) > MaxSize {
		return nil, errors.New("the file is larger than 16 MiB")
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return data, err
}

func checkText(data []byte) *syntaxError {
	number := 0
	for line := range bytes.Lines(data) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return &syntaxError{number, "this is not UTF-8 text; save the file as UTF-8"}
		}
	}
	return nil
}

func parseYAML(data []byte) (*yaml.Node, *syntaxError) {
	documents, err := yamlDocuments(data)
	switch {
	case err != nil:
		return nil, yamlFault(err, data)
	case len(documents) == 0:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}, nil
	case len(documents) > 1:
		return nil, &syntaxError{documents[1].Line, "a second YAML document starts here; a config file holds one"}
	}
	return documents[0].Content[0], nil
}

// yamlDocuments returns the documents that are not empty.
func yamlDocuments(data []byte) (documents []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		document := new(yaml.Node)
		if err := decoder.Decode(document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		if !isNull(document.Content[0]) {
			documents = append(documents, document)
		}
	}
}

var yamlMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

func yamlFault(err error, data []byte) *syntaxError {
	parts := yamlMessage.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1])
	if strings.Contains(parts[2], "exceeded max depth") {
		return tooDeep(line)
	}
	if len(data) > 1<<20 { // too large to parse several times over
		return &syntaxError{line, "not valid YAML: " + parts[2]}
	}
	// The parser often names the start of the enclosing block, or no line at all.
	// The fault is on the first line up to which the file fails in the same way.
	lines := slices.Collect(bytes.Lines(data))
	last := sort.Search(len(lines)-1, func(i int) bool {
		_, partial := yamlDocuments(bytes.Join(lines[:i+1], nil))
		return partial != nil && partial.Error() == err.Error()
	})
	return &syntaxError{last + 1, "not valid YAML: " + parts[2] + yamlHint(lines[max(last-1, 0):last+1])}
}

// yamlHint names a cause that is hard to see in the lines at a fault.
func yamlHint(lines [][]byte) string {
	switch text := string(bytes.Join(lines, nil)); {
	case strings.Contains(text, "```"):
		return " (remove the ``` lines of the Markdown code fence)"
	case strings.Contains(text, "\u00a0"):
		return " (there is a no-break space on or just above this line)"
	case strings.Contains(text, "\t"):
		return " (there is a tab on or just above this line; indent with spaces)"
	}
	return ""
}

func lineAt(data []byte, offset int) int {
	return 1 + bytes.Count(data[:min(offset, len(data))], []byte("\n"))
}

func tooDeep(line int) *syntaxError {
	return &syntaxError{line, fmt.Sprintf("values are nested more than %d deep", maxDepth)}
}

func parseJSON(data []byte) (*yaml.Node, *syntaxError) {
	var bad *json.SyntaxError
	if err := json.Unmarshal(data, new(json.RawMessage)); errors.As(err, &bad) {
		line := lineAt(data, max(0, int(bad.Offset)-1))
		if strings.Contains(bad.Error(), "exceeded max depth") {
			return nil, tooDeep(line)
		}
		return nil, &syntaxError{line, "not valid JSON: " + bad.Error() + jsonHint(bad.Error())}
	}
	r := jsonReader{data: data, tokens: json.NewDecoder(bytes.NewReader(data)), line: 1}
	r.tokens.UseNumber()
	return r.value(), nil
}

func jsonHint(message string) string {
	switch {
	case strings.Contains(message, "'/'"), strings.Contains(message, "'#'"):
		return " (JSON has no comments; YAML does)"
	case strings.Contains(message, "'}' looking for"), strings.Contains(message, "']' looking for"):
		return " (is there a comma before it?)"
	}
	return ""
}

// A jsonReader builds the tree of a text that is known to be valid JSON.
type jsonReader struct {
	data    []byte
	tokens  *json.Decoder
	line    int
	counted int64 // the offset up to which lines were counted
}

func (r *jsonReader) token() json.Token {
	token, _ := r.tokens.Token() // cannot fail on valid JSON
	end := r.tokens.InputOffset()
	r.line += bytes.Count(r.data[r.counted:end], []byte("\n"))
	r.counted = end
	return token
}

func (r *jsonReader) value() *yaml.Node {
	token := r.token()
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Line: r.line}
	switch token {
	case nil:
		node.Tag = "!!null"
	case json.Delim('{'), json.Delim('['):
		node.Kind = yaml.MappingNode
		if token == json.Delim('[') {
			node.Kind = yaml.SequenceNode
		}
		for r.tokens.More() {
			node.Content = append(node.Content, r.value())
		}
		r.token()
	default:
		node.Value = fmt.Sprint(token)
	}
	return node
}

// An extent is how much a value holds with its aliases written out.
type extent struct{ values, depth int }

// A measure enforces the bounds on a tree without expanding its aliases, so a
// small file that stands for billions of values is refused cheaply.
type measure struct {
	anchors map[*yaml.Node]*extent // of the anchored values walked to their end
	aliased int
}

func (m *measure) walk(node *yaml.Node, depth int) (extent, *syntaxError) {
	switch {
	case node.Kind == yaml.AliasNode:
		return m.alias(node, depth)
	case node.Kind != yaml.ScalarNode && depth >= maxDepth:
		return extent{}, tooDeep(node.Line)
	}
	total := extent{values: 1 + len(node.Value)/64} // long text costs more to read
	for _, child := range node.Content {
		e, fault := m.walk(child, depth+1)
		if fault != nil {
			return extent{}, fault
		}
		total = extent{total.values + e.values, max(total.depth, e.depth)}
	}
	if node.Kind != yaml.ScalarNode {
		total.depth++
	}
	if node.Anchor != "" {
		m.anchors[node] = &total
	}
	return total, nil
}

func (m *measure) alias(node *yaml.Node, depth int) (extent, *syntaxError) {
	e := m.anchors[node.Alias]
	if e == nil {
		return extent{}, &syntaxError{node.Line, "the alias *" + node.Value + " stands inside the value it names"}
	}
	if m.aliased += e.values; m.aliased > maxAliased {
		return extent{}, &syntaxError{node.Line, fmt.Sprintf("aliases expand to more than %d values", maxAliased)}
	}
	if depth+e.depth > maxDepth {
		return extent{}, tooDeep(node.Line)
	}
	return *e, nil
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }
