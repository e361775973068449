package admin

import (
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"unicode/utf8"
)

// maxInput is the largest request that a server takes.
const maxInput = 24 << 20

// read returns the content of a file, or of standard input for "-".
func (s *Session) read(name string) ([]byte, error) {
	in := s.In
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		in = file
	}
	data, err := io.ReadAll(io.LimitReader(in, maxInput+1))
	if len(data) > maxInput {
		return nil, fmt.Errorf("%s is larger than %d MiB", name, maxInput>>20)
	}
	return data, err
}

// Content is bytes given on the command line, or in a file.
type Content struct {
	Text string
	File string // in place of Text; "-" is standard input
}

// encode puts the content into a request, as base64 unless it is UTF-8.
func (s *Session) encode(c Content, into object, member string) (err error) {
	data := []byte(c.Text)
	if c.File != "" {
		if data, err = s.read(c.File); err != nil {
			return err
		}
	}
	if into[member] = string(data); !utf8.Valid(data) {
		into[member], into["encoding"] = base64.StdEncoding.EncodeToString(data), "base64"
	}
	return nil
}
