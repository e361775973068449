package script

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
)

// The language and the conversion of replies are tested through EVAL, by the
// scripts of package command. These tests are about the sandbox.

// A transcript is a Writer that keeps scalars as text.
type transcript struct{ strings.Builder }

func (w *transcript) add(v any)        { fmt.Fprint(w, v, " ") }
func (w *transcript) Null()            { w.add("nil") }
func (w *transcript) Int(n int64)      { w.add(n) }
func (w *transcript) Boolean(b bool)   { w.add(b) }
func (w *transcript) Float(f float64)  { w.add(f) }
func (w *transcript) Text(s string)    { w.add(s) }
func (w *transcript) Status(s string)  { w.add(s) }
func (w *transcript) Failure(s string) { w.add(s) }
func (w *transcript) Array(int)        { w.WriteString(" ") }
func (w *transcript) Map(int)          {}
func (w *transcript) Set(int)          {}
func (w *transcript) Full() bool       { return w.Len() > 1<<10 }

// runOn runs source on one given machine and returns its result or error as text.
func runOn(ctx context.Context, m *machine, source string) string {
	s, err := compile([]byte(source))
	var w transcript
	if err == nil {
		err = m.execute(ctx, s, Run{Result: &w, Args: [][]byte{[]byte("arg")}})
	}
	if err != nil {
		return err.Error()
	}
	return strings.TrimSpace(w.String())
}

func TestRefusals(t *testing.T) {
	const big = "local s = string.rep('x', 2^24) "
	tests := map[string]string{
		"x = 1":                            "readonly table",
		"redis.call = nil":                 "readonly table",
		"_G.string.rep = nil":              "readonly table",
		"getmetatable('').__index.len = 1": "attempt to index",
		"setmetatable(_G, nil)":            "protected metatable",
		"setmetatable(1, {})":              "table expected",
		"return string.dump(type)":         "attempt to call",

		"local s = 'x' while true do s = s .. s end":   "longer than 16 MiB",
		"return ('x'):rep(2^40)":                       "longer than 16 MiB",
		big + "return table.concat({s, 'x'})":          "longer than 16 MiB",
		big + "return string.format('%s!', s)":         "longer than 16 MiB",
		big + "return string.gsub('ab', '.', {a = s})": "longer than 16 MiB",
		big + "return cjson.encode({s})":               "longer than 16 MiB",
		"return string.format('%999999999d', 1)":       "width or precision",

		"local function f() return 1 + f() end return f()":      "stack overflow",
		"return unpack({}, 1, 1e8)":                             "overflow",
		"local t = {} t[1] = t return t":                        "nested too deep",
		"local t = {} for i = 1, 99 do t = {t, t} end return t": "too long",
		"return cjson.decode(('['):rep(1e6))":                   "exceeded max depth",
		"return cjson.decode(('['):rep(200) .. (']'):rep(200))": "nested more than 128",
		"return string.find(('a'):rep(999), ('a?'):rep(999))":   "too complex",
		"return " + strings.Repeat("not ", 5000) + "1":          "too many syntax levels",
		"return 1" + strings.Repeat(" ", maxSourceSize):         "longer than 1 MiB",
	}
	for name := range strings.FieldsSeq("os io debug package require module dofile loadfile load loadstring print " +
		"getfenv setfenv collectgarbage coroutine channel newproxy _printregs") {
		tests["return "+name] = "nonexistent global variable '" + name + "'"
	}
	for source, want := range tests {
		if got := runOn(t.Context(), newMachine(), source); !strings.HasPrefix(got, "ERR") || !strings.Contains(got, want) {
			t.Errorf("%.80s: got %.200q, want an error with %q", source, got, want)
		}
	}
}

func TestNothingOutlastsARun(t *testing.T) {
	for _, source := range []string{"rawset(_G, 'x', 1)", "rawset(string, 'rep', 1)", "table.insert(cjson, 1)"} {
		m := newMachine()
		if got := runOn(t.Context(), m, source); got != "nil" || m.pristine() {
			t.Errorf("%s: got %s, and the machine would be used again", source, got)
		}
	}

	m := newMachine()
	runOn(t.Context(), m, "ARGV[1] = 'changed' redis.setresp(3) math.randomseed(1)")
	if got := runOn(t.Context(), m, "return {ARGV[1], false}"); got != "arg nil" || !m.pristine() {
		t.Errorf("the next script got %q", got)
	}
	draw := func() string {
		runOn(t.Context(), m, "math.randomseed(1)")
		return runOn(t.Context(), m, "return math.random(2^50)")
	}
	if first := draw(); first == draw() {
		t.Errorf("a seed outlasted its script: %s twice", first)
	}
}

func TestEndlessScriptsAreStopped(t *testing.T) {
	stopped := errors.New("stopped")
	for _, source := range []string{
		"while true do end",
		"while true do pcall(function() while true do end end) end",
		"xpcall(function() while true do end end, function() while true do end end) return 1",
		"table.sort({1, 2}, function() while true do end end)",
		"return string.find(('a'):rep(1e4), ('a-'):rep(20) .. 'b')",
		"return string.find(('('):rep(1e7), '%b()')",
	} {
		ctx, cancel := context.WithTimeoutCause(t.Context(), 30*time.Millisecond, stopped)
		if got := runOn(ctx, newMachine(), source); got != "stopped" {
			t.Errorf("%s: got %s", source, got)
		}
		cancel()
	}
}

func TestLibraryCompilesOnceAndStaysBounded(t *testing.T) {
	var l Library
	load := func(source string) *Script {
		s, err := l.Load([]byte(source))
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
	if first := load("\uFEFFreturn 1\r\n"); load("\uFEFFreturn 1\r\n") != first {
		t.Error("the same source was compiled twice")
	}
	for i := range 100 {
		l.keep(&Script{SHA: fmt.Sprint(i), size: maxLibrarySize / 10})
	}
	if last := load("return 2"); len(l.scripts) > 12 || l.size > maxLibrarySize || l.Find(last.SHA) != last {
		t.Errorf("the library holds %d scripts of %d bytes", len(l.scripts), l.size)
	}
}
