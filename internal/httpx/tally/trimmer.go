package tally

import (
	"bytes"
	"encoding/json"
)

// A Trimmer takes the chunk of usage out of a stream of completions, for a client
// that did not ask for it. That chunk has no choices, which breaks the many
// programs that read the first choice of each. It holds back only the start of
// a line, of which a client can make no use.
type Trimmer struct {
	line    []byte
	long    bool // the line is too long to be the chunk, and its start has been passed on
	dropped bool // the line before was the chunk
	out     []byte
}

const maxUsageChunk = 16 << 10

// Trim returns what the client gets for p, which is valid until the next call.
func (t *Trimmer) Trim(p []byte) []byte {
	t.out = t.out[:0]
	for part := range bytes.Lines(p) {
		ended := part[len(part)-1] == '\n'
		if t.long || len(t.line)+len(part) > maxUsageChunk {
			t.out = append(append(t.out, t.line...), part...)
			t.line, t.long, t.dropped = t.line[:0], !ended, false
			continue
		}
		if t.line = append(t.line, part...); ended {
			endsChunk := t.dropped && len(bytes.TrimSpace(t.line)) == 0
			if t.dropped = isUsageChunk(t.line); !t.dropped && !endsChunk {
				t.out = append(t.out, t.line...)
			}
			t.line = t.line[:0]
		}
	}
	return t.out
}

// Rest returns the last line of a stream, if that had no end.
func (t *Trimmer) Rest() []byte { return t.line }

func isUsageChunk(line []byte) bool {
	data, ok := bytes.CutPrefix(line, []byte(dataField))
	if !ok || !bytes.Contains(data, []byte(`_tokens"`)) { // spares nearly every line the decoding
		return false
	}
	var chunk struct {
		Choices []struct{} `json:"choices"`
		Usage   *struct{}  `json:"usage"`
	}
	return json.Unmarshal(data, &chunk) == nil && chunk.Choices != nil && len(chunk.Choices) == 0 && chunk.Usage != nil
}
