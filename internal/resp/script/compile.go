package script

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strings"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"
	"github.com/yuin/gopher-lua/parse"
)

const (
	maxSourceSize = 1 << 20

	// maxSyntaxDepth keeps the compiler, which recurses, within its stack.
	maxSyntaxDepth = 1000

	chunkName = "user_script"

	// concatName is the global that stands in for the .. operator. No script can
	// spell it as a name, so none can shadow it.
	concatName = "(concat)"
)

func compile(source []byte) (*Script, error) {
	if len(source) > maxSourceSize {
		return nil, Error("ERR script is longer than 1 MiB")
	}
	s := new(Script)
	source, err := s.readShebang(bytes.TrimPrefix(source, []byte("\uFEFF")))
	if err != nil {
		return nil, err
	}
	chunk, err := parse.Parse(bytes.NewReader(source), chunkName)
	if err == nil {
		err = boundConcat(reflect.ValueOf(chunk), 0)
	}
	if err == nil {
		s.proto, err = lua.Compile(chunk, chunkName)
	}
	if err != nil {
		return nil, Error(fmt.Sprintf("ERR Error compiling script (new function): %.512s", strings.TrimSpace(err.Error())))
	}
	return s, nil
}

// readShebang takes in a first line such as "#!lua flags=no-writes", and returns
// the source without it but with its lines numbered as before.
func (s *Script) readShebang(source []byte) ([]byte, error) {
	if !bytes.HasPrefix(source, []byte("#!")) {
		return source, nil
	}
	line, _, _ := bytes.Cut(source, []byte("\n"))
	words := strings.Fields(string(line))
	if words[0] != "#!lua" {
		return nil, Error(fmt.Sprintf("ERR Unexpected engine in script shebang: %.128s", words[0]))
	}
	for _, word := range words[1:] {
		flags, ok := strings.CutPrefix(word, "flags=")
		if !ok {
			return nil, Error(fmt.Sprintf("ERR Unknown lua shebang option: %.128s", word))
		}
		for flag := range strings.SplitSeq(flags, ",") {
			switch flag {
			case "no-writes":
				s.ReadOnly = true
			case "", "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys":
			default:
				return nil, Error(fmt.Sprintf("ERR Unexpected flag in script shebang: %.128s", flag))
			}
		}
	}
	return source[len(line):], nil
}

// boundConcat turns every a .. b under node into a call of [concat], because the
// interpreter's own operator has no bound: a loop of s = s .. s would end the
// process. Package ast has no walker, hence the reflection.
func boundConcat(node reflect.Value, depth int) error {
	switch node.Kind() {
	case reflect.Interface:
		if depth++; depth > maxSyntaxDepth {
			return errors.New("chunk has too many syntax levels")
		}
		if op, ok := node.Interface().(*ast.StringConcatOpExpr); ok {
			node.Set(reflect.ValueOf(concatCall(op)))
		}
		return boundConcat(node.Elem(), depth)
	case reflect.Pointer:
		return boundConcat(node.Elem(), depth)
	case reflect.Slice:
		for i := range node.Len() {
			if err := boundConcat(node.Index(i), depth); err != nil {
				return err
			}
		}
	case reflect.Struct:
		for i := range node.NumField() {
			if err := boundConcat(node.Field(i), depth); err != nil {
				return err
			}
		}
	}
	return nil
}

// concatCall makes one call of a whole chain, a .. (b .. c).
func concatCall(op *ast.StringConcatOpExpr) ast.Expr {
	call := &ast.FuncCallExpr{Func: &ast.IdentExpr{Value: concatName}, AdjustRet: true}
	for _, node := range []ast.Expr{call, call.Func} {
		node.SetLine(op.Line())
		node.SetLastLine(op.LastLine())
	}
	var last ast.Expr
	for more := true; more; op, more = last.(*ast.StringConcatOpExpr) {
		call.Args, last = append(call.Args, op.Lhs), op.Rhs
	}
	// As an operand it gave one value, and must not give more as a last argument.
	switch last := last.(type) {
	case *ast.FuncCallExpr:
		last.AdjustRet = true
	case *ast.Comma3Expr:
		last.AdjustRet = true
	}
	call.Args = append(call.Args, last)
	return call
}
