// Package script runs the Lua of EVAL on gopher-lua.
//
// A script reaches nothing but the commands it is handed, leaves nothing behind
// for the next one, and is stopped when its context ends. Strings are bounded.
// Tables are not, because gopher-lua cannot count them, so scripts are for
// callers who are trusted with the server's memory.
package script

import (
	"crypto/sha1"
	"encoding/hex"
	"strings"
	"sync"

	lua "github.com/yuin/gopher-lua"
)

const (
	// maxLibrarySize bounds the source that one library keeps compiled.
	maxLibrarySize = 16 << 20

	// scriptOverhead is charged for each script, so that tiny ones count.
	scriptOverhead = 1 << 10
)

// An Error is a failure of a script, worded as a RESP error.
type Error string

func (e Error) Error() string { return string(e) }

// A Script is compiled Lua.
type Script struct {
	SHA      string // the SHA-1 of the source, in lower-case hex
	ReadOnly bool   // its first line has the flag no-writes

	proto *lua.FunctionProto
	size  int
}

// A Library keeps compiled scripts and the interpreters that run them. When it
// is full it forgets some; clients load a script again when told NOSCRIPT. The
// zero value is ready for use.
type Library struct {
	idle sync.Pool // of *machine

	mu      sync.Mutex // guards the rest
	scripts map[string]*Script
	size    int
}

func digest(data []byte) string {
	sum := sha1.Sum(data)
	return hex.EncodeToString(sum[:])
}

// Find returns the script with this digest, or nil.
func (l *Library) Find(sha string) *Script {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.scripts[strings.ToLower(sha)]
}

// Load compiles source, unless it has been before.
func (l *Library) Load(source []byte) (*Script, error) {
	sha := digest(source)
	if s := l.Find(sha); s != nil {
		return s, nil
	}
	s, err := compile(source)
	if err != nil {
		return nil, err
	}
	s.SHA, s.size = sha, len(source)+scriptOverhead
	l.keep(s)
	return s, nil
}

func (l *Library) keep(s *Script) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.scripts[s.SHA] != nil {
		return
	}
	for sha, other := range l.scripts {
		if l.size+s.size <= maxLibrarySize {
			break
		}
		delete(l.scripts, sha)
		l.size -= other.size
	}
	if l.scripts == nil {
		l.scripts = make(map[string]*Script)
	}
	l.scripts[s.SHA] = s
	l.size += s.size
}

// Flush forgets every script.
func (l *Library) Flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.scripts, l.size = nil, 0
}
