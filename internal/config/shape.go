package config

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A shape is what may stand at one place in the file: how to read it into the
// variable it was made for, and how to say so in JSON Schema. The loader and the
// schema come from the same shapes, so they cannot drift apart.
type shape struct {
	read   func(place)
	schema func() schema
}

type schema = map[string]any

// then adds a step that runs if the value was read without fault.
func (s shape) then(next func(place)) shape {
	return shape{schema: s.schema, read: func(p place) {
		before := len(p.errors)
		if s.read(p); len(p.errors) == before && before <= maxProblems {
			next(p)
		}
	}}
}

// or lets a single value, read by short, stand in for the full form.
func (s shape) or(short shape) shape {
	return shape{
		read: func(p place) {
			if p.node.Kind == yaml.ScalarNode && !isNull(p.node) {
				short.read(p)
			} else {
				s.read(p)
			}
		},
		schema: func() schema { return schema{"anyOf": []schema{s.schema(), short.schema()}} },
	}
}

// A field is a member that an object may have.
type field struct {
	name     string
	shape    shape
	doc      string
	required bool
}

func optional(name string, s shape, doc string) field { return field{name, s, doc, false} }
func required(name string, s shape, doc string) field { return field{name, s, doc, true} }

// extension starts the names that an object ignores. They hold YAML anchors and notes.
const extension = "x-"

// object is a mapping with known names. Nothing at all stands for an empty one.
func object(fields ...field) shape {
	return shape{
		read:   func(p place) { readObject(p, fields) },
		schema: func() schema { return objectSchema(fields) },
	}
}

func readObject(p place, fields []field) {
	members, ok := mapping(p)
	if !ok {
		return
	}
	given := make([]bool, len(fields))
	misspelt := false
	for _, m := range members {
		switch i := slices.IndexFunc(fields, func(f field) bool { return f.name == m.name }); {
		case i >= 0:
			given[i] = true
			fields[i].shape.read(m.place)
		case !strings.HasPrefix(m.name, extension):
			misspelt = true
			m.fail("unknown field%s", fieldHint(m.name, fields))
		}
	}
	for i, f := range fields {
		if f.required && !given[i] && !misspelt {
			p.at(f.name).fail("is required")
		}
	}
}

func fieldHint(name string, fields []field) string {
	switch {
	case strings.Trim(name, "0123456789") == "":
		return "; inside { } a comma ends a value, so write 1000 or 1_000, not 1,000"
	case strings.ContainsAny(name, ":="):
		return "; put a colon and a space between a name and its value"
	case strings.Contains(name, "\u00a0"):
		return "; the name holds a no-break space"
	}
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.name
	}
	return suggest(name, names)
}

func objectSchema(fields []field) schema {
	properties := schema{}
	s := schema{
		"type":                 []string{"object", "null"},
		"properties":           properties,
		"patternProperties":    schema{"^" + extension: true},
		"additionalProperties": false,
	}
	var needed []string
	for _, f := range fields {
		property := f.shape.schema()
		property["description"] = f.doc
		properties[f.name] = property
		if f.required {
			needed = append(needed, f.name)
			s["type"], s["required"] = "object", needed
		}
	}
	return s
}

// mapping returns the members of a value that must be a mapping, each name once.
func mapping(p place) ([]member, bool) {
	if p.node.Kind != yaml.MappingNode && !isNull(p.node) {
		p.fail("expected names with values, found %s", p.describe())
		return nil, false
	}
	lines := map[string]int{}
	return slices.DeleteFunc(p.members(), func(m member) bool {
		first, repeated := lines[m.name]
		if repeated {
			m.fail("is already set on line %d", first)
		} else {
			lines[m.name] = m.line
		}
		return repeated
	}), true
}

// named is a mapping whose names are the user's own.
func named[T any](into *map[string]T, value func(name string, into *T) shape) shape {
	return eachMember(value, func(name string, v T) { put(into, name, v) })
}

// put sets an element of a map that stays nil until it has one.
func put[T any](into *map[string]T, name string, v T) {
	if *into == nil {
		*into = map[string]T{}
	}
	(*into)[name] = v
}

// entries is like named, for values that hold their own name. It keeps their order.
func entries[T any](into *[]T, value func(name string, into *T) shape) shape {
	return eachMember(value, func(_ string, v T) { *into = append(*into, v) })
}

func eachMember[T any](value func(name string, into *T) shape, keep func(string, T)) shape {
	return shape{
		read: func(p place) {
			members, _ := mapping(p)
			for _, m := range members {
				var v T
				value(m.name, &v).read(m.place)
				keep(m.name, v)
			}
		},
		schema: func() schema {
			return schema{"type": []string{"object", "null"}, "additionalProperties": value("", new(T)).schema()}
		},
	}
}

// list is a sequence of values.
func list[T any](into *[]T, item func(*T) shape) shape {
	return shape{
		read: func(p place) {
			if p.node.Kind != yaml.SequenceNode && !isNull(p.node) {
				p.fail("expected a list, found %s; start each item with a dash", p.describe())
				return
			}
			if len(p.node.Content) > 0 {
				*into = make([]T, len(p.node.Content))
			}
			for i := range *into {
				item(&(*into)[i]).read(p.item(i))
			}
		},
		schema: func() schema { return schema{"type": []string{"array", "null"}, "items": item(new(T)).schema()} },
	}
}

// several is a list of single values, where one may also stand alone.
func several[T any](into *[]T, item func(*T) shape) shape {
	var only T
	return list(into, item).or(item(&only).then(func(place) { *into = []T{only} }))
}

// present sets a pointer where the file has the value, and leaves it nil where not.
func present[T any](into **T, value func(*T) shape) shape {
	return shape{
		read: func(p place) {
			*into = new(T)
			value(*into).read(p)
		},
		schema: func() schema { return value(new(T)).schema() },
	}
}

// switchable is an object that true turns on with its defaults, and false off.
func switchable[T any](into **T, value func(*T) shape) shape {
	var on bool
	full := present(into, value)
	return full.or(boolean(&on).then(func(p place) {
		if on {
			full.read(p.child(&yaml.Node{Kind: yaml.MappingNode}, p.line, ""))
		}
	}))
}

// atMostOne checks that an object sets no two of the named fields.
func atMostOne(names ...string) func(place) {
	return func(p place) {
		given := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !p.has(name) })
		if len(given) > 1 {
			p.at(given[1]).fail("cannot stand beside %s; keep one", given[0])
		}
	}
}

// exactlyOne is like atMostOne, but one of the fields is required.
func exactlyOne(names ...string) func(place) {
	return func(p place) {
		if !slices.ContainsFunc(names, p.has) {
			p.fail("needs one of %s", alternatives(names))
		}
		atMostOne(names...)(p)
	}
}
