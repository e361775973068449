package tally

import (
	"bytes"
	"unicode/utf8"
)

// A text passes the JSON of a plain body to its scanner: all of the body, or the
// data of each server-sent event.
type text struct {
	json   scanner
	known  bool // whether it is a stream of events
	events bool

	column  int  // bytes of the line so far, counted up to the length of dataField
	other   bool // the line is not data
	afterCR bool
}

const dataField = "data:"

func (t *text) Write(p []byte) (int, error) {
	size := len(p)
	for !t.known && len(p) > 0 {
		if p[0] <= ' ' || p[0] >= utf8.RuneSelf { // space, or a byte order mark
			p = p[1:]
		} else {
			t.known, t.events = true, p[0] != '{' && p[0] != '['
		}
	}
	if !t.events {
		t.json.scan(p)
		return size, nil
	}
	for len(p) > 0 {
		end := bytes.IndexAny(p, "\r\n")
		if end < 0 {
			t.continueLine(p)
			break
		}
		t.continueLine(p[:end])
		t.endLine(p[end])
		p = p[end+1:]
	}
	return size, nil
}

func (t *text) continueLine(part []byte) {
	for ; len(part) > 0 && t.column < len(dataField); part, t.column = part[1:], t.column+1 {
		t.other = t.other || part[0] != dataField[t.column]
	}
	if !t.other {
		t.json.scan(part)
	}
}

func (t *text) endLine(with byte) {
	if t.column == 0 && (with == '\r' || !t.afterCR) {
		t.json.reset() // an empty line ends the event, whose data need not have been JSON
	}
	t.column, t.other, t.afterCR = 0, false, with == '\r'
}
