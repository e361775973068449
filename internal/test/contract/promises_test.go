package contract

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"strings"
	"testing"
)

// promises lists what a program that imports pkg may rely on, in the manner of
// the api/go1.txt of Go itself. Whatever could break that program changes or
// removes a line. The record of apidiff, by contrast, is export data, which
// nobody can review and later compilers may not read.
func promises(pkg *types.Package) []string {
	l := lister{pkg: pkg}
	for _, name := range pkg.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		switch object := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			l.add("const %s %s = %s", name, l.text(object.Type()), object.Val().ExactString())
		case *types.Var:
			l.add("var %s %s", name, l.text(object.Type()))
		case *types.Func:
			l.add("func %s%s", name, l.signature(object))
		case *types.TypeName:
			l.addType(object)
		}
	}
	return l.lines
}

type lister struct {
	pkg   *types.Package
	lines []string
}

func (l *lister) add(format string, args ...any) {
	l.lines = append(l.lines, relative(l.pkg)+": "+fmt.Sprintf(format, args...))
}

func (l *lister) addType(object *types.TypeName) {
	name, t := object.Name(), object.Type()
	named, ok := t.(*types.Named)
	if !ok {
		l.add("type %s = %s", name, l.text(types.Unalias(t)))
		return
	}
	declared := name + l.typeParameters(named.TypeParams())
	switch under := t.Underlying().(type) {
	case *types.Interface:
		// One line, since a new method breaks every type that implements it.
		var methods []string
		for method := range under.Methods() {
			methods = append(methods, method.Name()+l.signature(method))
		}
		l.add("type %s interface { %s }", declared, strings.Join(methods, "; "))
		return
	case *types.Struct:
		l.add("type %s struct", declared)
		if types.Comparable(t) {
			l.add("type %s is comparable", name)
		}
		l.addFields(name, under)
	default:
		l.add("type %s %s", declared, l.text(under))
	}
	onValue := types.NewMethodSet(t)
	for selection := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		method, receiver := selection.Obj().(*types.Func), name
		if onValue.Lookup(method.Pkg(), method.Name()) == nil {
			receiver = "*" + name
		}
		if method.Exported() {
			l.add("method (%s) %s%s", receiver, method.Name(), l.signature(method))
		}
	}
}

func (l *lister) addFields(name string, s *types.Struct) {
	for field := range s.Fields() {
		if field.Exported() {
			l.add("field %s.%s %s", name, field.Name(), l.text(field.Type()))
		}
		if inner, ok := field.Type().Underlying().(*types.Struct); ok && field.Embedded() {
			l.addFields(name, inner)
		}
	}
}

func (l *lister) signature(f *types.Func) string {
	return l.typeParameters(f.Signature().TypeParams()) + strings.TrimPrefix(l.text(f.Signature()), "func")
}

func (l *lister) typeParameters(list *types.TypeParamList) string {
	if list.Len() == 0 {
		return ""
	}
	var parameters []string
	for p := range list.TypeParams() {
		parameters = append(parameters, p.String()+" "+l.text(p.Constraint()))
	}
	return "[" + strings.Join(parameters, ", ") + "]"
}

func (l *lister) text(t types.Type) string {
	return types.TypeString(unnamed(t), func(other *types.Package) string {
		if other == l.pkg {
			return ""
		}
		return relative(other)
	})
}

// unnamed drops the names of a function's parameters, which are free to change.
func unnamed(t types.Type) types.Type {
	f, ok := t.(*types.Signature)
	if !ok {
		return t
	}
	strip := func(tuple *types.Tuple) *types.Tuple {
		var variables []*types.Var
		for v := range tuple.Variables() {
			variables = append(variables, types.NewParam(token.NoPos, nil, "", unnamed(v.Type())))
		}
		return types.NewTuple(variables...)
	}
	return types.NewSignatureType(nil, nil, nil, strip(f.Params()), strip(f.Results()), f.Variadic())
}

func relative(pkg *types.Package) string { return strings.TrimPrefix(pkg.Path(), module+"/") }

func TestBreakingChangesToGoAreSeen(t *testing.T) {
	const before = `package p
		const Most = 10
		type Store interface { Get(key string) error }
		type Mode string
		type inner struct { Depth int }
		type Options struct { Wait int; inner }
		func (Options) Validate() error { return nil }
		func Open(dir string, each func(name string)) {}
		func Decode[T any](T) {}
	`
	for _, c := range []struct {
		name, old, new string
		breaks, adds   bool
	}{
		{"a removed function", "func Open", "func open", true, false},
		{"a changed argument", "dir string", "dir []byte", true, true},
		{"a further argument", "(name string))", "(name string), more ...int)", true, true},
		{"a method added to an interface", "error }", "error; Put() }", true, true},
		{"a sealed interface", "error }", "error; sealed() }", true, true},
		{"a removed field", "Wait int;", "", true, false},
		{"a removed promoted field", "Depth int", "", true, false},
		{"a struct that == no longer takes", "Wait int;", "Wait int; Tags []string;", true, true},
		{"a method that needs a pointer", "(Options)", "(*Options)", true, true},
		{"a changed constant", "= 10", "= 11", true, true},
		{"another underlying type", "Mode string", "Mode int", true, true},
		{"a narrower constraint", "T any", "T comparable", true, true},
		{"a new function", "func Open", "func Close() {}; func Open", false, true},
		{"a new field", "Wait int;", "Wait, Lock int;", false, true},
		{"a new method", "func Open", "func (Mode) Set() {}; func Open", false, true},
		{"renamed parameters", "dir string, each func(name", "path string, each func(file", false, false},
		{"a private field", "Wait int;", "Wait, spent int;", false, false},
	} {
		after := strings.Replace(before, c.old, c.new, 1)
		if after == before {
			t.Fatalf("%s: nothing changed", c.name)
		}
		was, is := promisesOf(t, before), promisesOf(t, after)
		if broken, added := without(was, is), without(is, was); (len(broken) > 0) != c.breaks || (len(added) > 0) != c.adds {
			t.Errorf("%s: broke %q and added %q", c.name, broken, added)
		}
	}
}

func promisesOf(t *testing.T, source string) []string {
	t.Helper()
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "p.go", source, 0)
	if err != nil {
		t.Fatal(err)
	}
	pkg, err := new(types.Config).Check("p", files, []*ast.File{file}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return promises(pkg)
}
