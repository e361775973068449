package queue

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/penstock-gateway/penstock/internal/store/collection"
)

// A record is a job as an entry of a stream holds it. A retry or a dead letter
// is a new entry, which carries the job's ID and past along.
type record struct {
	id       string // empty in the job's first entry, whose ID is the job's
	attempts int    // made with earlier entries
	reason   string
	payload  []byte
}

func (r record) fields() [][]byte {
	fields := [][]byte{[]byte("payload"), r.payload}
	if r.id != "" {
		fields = append(fields, []byte("id"), []byte(r.id),
			[]byte("attempts"), strconv.AppendInt(nil, int64(r.attempts), 10), []byte("error"), []byte(r.reason))
	}
	return fields
}

// recordOf reads an entry. It puts up with whatever XADD may have left there.
func recordOf(entry collection.Entry) record {
	var r record
	var name []byte
	isName := false
	for field := range entry.Fields.All() {
		if isName = !isName; isName {
			name = field
			continue
		}
		switch string(name) {
		case "payload":
			r.payload = field
		case "id":
			r.id = string(field)
		case "attempts":
			n, _ := strconv.ParseUint(string(field), 10, 30)
			r.attempts = int(n)
		case "error":
			r.reason = string(field)
		}
	}
	if r.id == "" {
		r.id = entry.ID.String()
	}
	return r
}

// A receipt names one delivery of an entry.
type receipt struct {
	entry      collection.ID
	deliveries int64
	worker     string
}

func (r receipt) String() string {
	text := append(r.entry.Append(make([]byte, 0, 64)), '/')
	text = append(strconv.AppendInt(text, r.deliveries, 10), '/')
	return string(append(text, r.worker...))
}

func parseReceipt(text string) (receipt, error) {
	entry, rest, _ := strings.Cut(text, "/")
	count, worker, _ := strings.Cut(rest, "/")
	id, ok := parseID(entry)
	deliveries, err := strconv.ParseInt(count, 10, 64)
	if !ok || err != nil || worker == "" {
		return receipt{}, invalid("receipt", "must be one that came with a job")
	}
	return receipt{id, deliveries, worker}, nil
}

func parseID(text string) (collection.ID, bool) {
	before, after, _ := strings.Cut(text, "-")
	millis, err1 := strconv.ParseUint(before, 10, 64)
	seq, err2 := strconv.ParseUint(after, 10, 64)
	return collection.ID{Millis: millis, Seq: seq}, err1 == nil && err2 == nil
}

func parseLetter(text string) (collection.ID, error) {
	id, ok := parseID(text)
	if !ok {
		return id, invalid("letter", "must be the ID of a dead letter, not %.40q", text)
	}
	return id, nil
}

func parseAll[T any](field string, texts []string, parse func(string) (T, error)) ([]T, error) {
	if err := checkCount(field, len(texts), 0); err != nil {
		return nil, err
	}
	parsed := make([]T, len(texts))
	for i, text := range texts {
		var err error
		if parsed[i], err = parse(text); err != nil {
			return nil, err
		}
	}
	return parsed, nil
}

func lapsedReason(worker string) string {
	return fmt.Sprintf("worker %s stopped, or lost its lease", worker)
}
