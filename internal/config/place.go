package config

import (
	"fmt"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A reading is the state of one pass over a file.
type reading struct {
	file            string
	secretsOptional bool

	errors, warnings Problems
	sources          snapshot // every file that was read, as it was just before
	blank            bool     // the file holds no value at all
}

// A place is a value in the file, and the way to it.
type place struct {
	*reading
	node *yaml.Node
	line int
	path string
}

func (p place) problem(format string, args ...any) Problem {
	return Problem{File: p.file, Line: p.line, Field: p.path, Message: fmt.Sprintf(format, args...)}
}

func (p place) fail(format string, args ...any) {
	if len(p.errors) <= maxProblems {
		p.errors = append(p.errors, p.problem(format, args...))
	}
}

func (p place) warn(format string, args ...any) {
	if len(p.warnings) <= maxProblems {
		p.warnings = append(p.warnings, p.problem(format, args...))
	}
}

func (p place) child(node *yaml.Node, line int, step string) place {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	return place{p.reading, node, line, strings.TrimPrefix(p.path+step, ".")}
}

// step is the part of a path that leads to the member called name.
func step(name string) string {
	plain := func(r rune) bool { return r > ' ' && r < 0x7f && !strings.ContainsRune(`.[]"`, r) }
	if name == "" || len(name) > 80 || strings.ContainsFunc(name, func(r rune) bool { return !plain(r) }) {
		return "[" + quote(name) + "]"
	}
	return "." + name
}

// item returns the place of an element of a list. A lone value stands for a
// list of one.
func (p place) item(i int) place {
	if p.node.Kind != yaml.SequenceNode || i >= len(p.node.Content) {
		return p
	}
	node := p.node.Content[i]
	return p.child(node, node.Line, "["+strconv.Itoa(i)+"]")
}

// A member is one name and value of a mapping.
type member struct {
	name string
	place
}

// members lists a mapping, followed by what it merges in with << and does not
// set itself. It lists nothing for any other value.
func (p place) members() []member {
	if p.node.Kind != yaml.MappingNode {
		return nil
	}
	var own, merged []member
	for i := 0; i < len(p.node.Content); i += 2 {
		key, value := p.node.Content[i], p.node.Content[i+1]
		if key.Tag == "!!merge" {
			merged = append(merged, p.merge(value)...)
			continue
		}
		name := p.child(key, key.Line, "")
		if name.node.Kind != yaml.ScalarNode {
			name.fail("a name must be plain text, not %s", name.describe())
			continue
		}
		own = append(own, member{name.node.Value, p.child(value, key.Line, step(name.node.Value))})
	}
	if len(merged) == 0 {
		return own
	}
	set := make(map[string]bool, len(own))
	for _, m := range own {
		set[m.name] = true
	}
	for _, m := range merged {
		if !set[m.name] {
			set[m.name] = true
			own = append(own, m)
		}
	}
	return own
}

func (p place) merge(value *yaml.Node) []member {
	from := p.child(value, value.Line, "")
	if from.node.Kind == yaml.ScalarNode {
		from.fail("<< takes a mapping or a list of them, not %s", from.describe())
	}
	merged := from.members()
	if from.node.Kind == yaml.SequenceNode {
		for _, node := range from.node.Content {
			merged = append(merged, p.merge(node)...)
		}
	}
	return merged
}

// find returns the member called name, if the file has it.
func (p place) find(name string) (place, bool) {
	for _, m := range p.members() {
		if m.name == name {
			return m.place, true
		}
	}
	return p.child(&yaml.Node{}, p.line, step(name)), false
}

// at returns the member called name, or the place where it is missing.
func (p place) at(name string) place {
	found, _ := p.find(name)
	return found
}

func (p place) has(name string) bool {
	_, ok := p.find(name)
	return ok
}

// follow goes down a path such as limits[1].burst, whose names may hold dots.
func (p place) follow(path string) place {
	if path = strings.TrimPrefix(path, "."); path == "" {
		return p
	}
	if index, rest, ok := strings.Cut(path, "]"); ok && path[0] == '[' {
		i, _ := strconv.Atoi(index[1:]) // written by validation
		return p.item(i).follow(rest)
	}
	best := member{place: p}
	for _, m := range p.members() {
		rest, ok := strings.CutPrefix(path, m.name)
		if ok && (rest == "" || rest[0] == '.' || rest[0] == '[') && len(m.name) > len(best.name) {
			best = m
		}
	}
	if best.name == "" {
		return p.at(path)
	}
	return best.follow(path[len(best.name):])
}

// describe names the value for a message that says it is the wrong one.
func (p place) describe() string {
	switch {
	case p.node.Kind == yaml.MappingNode:
		return "a mapping"
	case p.node.Kind == yaml.SequenceNode:
		return "a list"
	case isNull(p.node):
		return "nothing"
	}
	return quote(p.node.Value)
}
