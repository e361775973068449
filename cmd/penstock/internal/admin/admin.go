// Package admin is the commands that ask a running server something or change
// it. It uses only the public REST API.
//
// Replies stay untyped JSON. That way --json passes on, and an edit keeps, the
// members that a newer server has and this program has never heard of.
package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/cmd/penstock/internal/remote"
)

// A Session is one run of a command.
type Session struct {
	Server    remote.Server
	Namespace string        // empty means that of the access key
	Timeout   time.Duration // for each request; zero means none
	Max       int           // the most rows of a list; zero means all
	JSON      bool          // print one JSON object, not text

	In       io.Reader // stands for the file "-"
	Out, Err io.Writer // results; remarks
}

// The errors that the commands find themselves. Those of the server are a
// [remote.Problem].
var (
	ErrNotFound  = errors.New("not found")
	ErrAmbiguous = errors.New("ambiguous")
)

// An object is a decoded JSON object. Its numbers are [json.Number].
type object = map[string]any

// maxPage is the largest page that the server gives.
const maxPage = 1000

// path fills a pattern with escaped names.
func path(pattern string, names ...string) string {
	escaped := make([]any, len(names))
	for i, name := range names {
		escaped[i] = url.PathEscape(name)
	}
	return fmt.Sprintf(pattern, escaped...)
}

// with adds the parameters that have a value to the query of target.
func with(target string, pairs ...string) string {
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] == "" {
			continue
		}
		separator := "?"
		if strings.Contains(target, "?") {
			separator = "&"
		}
		target += separator + pairs[i] + "=" + url.QueryEscape(pairs[i+1])
	}
	return target
}

// given makes an object of the members that have a value.
func given(pairs ...string) object {
	o := object{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			o[pairs[i]] = pairs[i+1]
		}
	}
	return o
}

func (s *Session) get(ctx context.Context, target string) (object, error) {
	return s.send(ctx, remote.Request{Path: target}, nil)
}

func (s *Session) call(ctx context.Context, method, target string, body any) (object, error) {
	return s.send(ctx, remote.Request{Method: method, Path: target}, body)
}

// send returns an empty object for an answer without a body.
func (s *Session) send(ctx context.Context, r remote.Request, body any) (object, error) {
	if s.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.Timeout)
		defer cancel()
	}
	if body != nil {
		data, err := json.Marshal(body)
		if err != nil {
			return nil, err
		}
		r.Body = bytes.NewReader(data)
	}
	if !strings.HasPrefix(r.Path, "/v1/admin/") { // the catalog is server-wide
		r.Path = with(r.Path, "namespace", s.Namespace)
	}
	answer, err := s.Server.Open(ctx, r)
	if err != nil {
		return nil, err
	}
	defer answer.Close()
	data, err := io.ReadAll(answer)
	if err != nil {
		return nil, fmt.Errorf("%w in full from %s: %w", remote.ErrUnreachable, s.Server.URL, err)
	}
	decoder, reply := json.NewDecoder(bytes.NewReader(data)), object{}
	decoder.UseNumber()
	if err := decoder.Decode(&reply); err != nil && len(data) > 0 {
		return nil, fmt.Errorf("%s does not answer as a Penstock server does: %w", s.Server.URL, err)
	}
	return reply, nil
}

// collect joins the pages of a list, up to most rows if that is not zero. It
// reports whether the server has more to look through.
func (s *Session) collect(ctx context.Context, target, member string, most int) (rows []object, more bool, err error) {
	rows = []object{}
	for after := ""; ; {
		size := maxPage
		if most > 0 {
			size = min(size, most-len(rows))
		}
		page, err := s.get(ctx, with(target, "after", after, "page_size", strconv.Itoa(size)))
		if err != nil {
			return nil, false, err
		}
		if rows = append(rows, objects(page[member])...); after == "" {
			s.remarkIfPartial(page)
		}
		if after = text(page["next"]); after == "" || most > 0 && len(rows) >= most {
			return rows, after != "", nil
		}
	}
}

func (s *Session) list(ctx context.Context, target string, t table) error {
	rows, more, err := s.collect(ctx, target, t.member, s.Max)
	if err != nil {
		return err
	}
	reply := object{t.member: rows}
	if more {
		reply["truncated"] = true
		fmt.Fprintf(s.Err, "Stopped at %d. Use --max 0 for all.\n", len(rows))
	}
	return s.printTable(reply, t)
}

func (s *Session) show(ctx context.Context, target string) error {
	reply, err := s.get(ctx, target)
	if err != nil {
		return err
	}
	return s.printObject(reply)
}

// change makes a call whose reply is empty, and says what was done.
func (s *Session) change(ctx context.Context, method, target string, body any, done string) error {
	reply, err := s.call(ctx, method, target, body)
	if err != nil {
		return err
	}
	return s.printLine(reply, done)
}

// edit changes an entry of the catalog, and starts again if someone else changes
// it meanwhile. With create, a missing entry starts empty.
func (s *Session) edit(ctx context.Context, target string, create bool, change func(object) error) error {
	const attempts = 20
	for attempt := 1; ; attempt++ {
		entry, err := s.get(ctx, target)
		condition := http.Header{"If-Match": {text(entry["etag"])}}
		if create && remote.StatusOf(err) == http.StatusNotFound {
			entry, condition, err = object{}, ifNew(), nil
		}
		if err != nil {
			return err
		}
		before, _ := json.Marshal(entry) // it came from JSON
		termsBefore := termsOf(entry)
		if err := change(entry); err != nil {
			return err
		}
		if after, _ := json.Marshal(entry); entry["etag"] != nil && bytes.Equal(before, after) {
			fmt.Fprintln(s.Err, "Nothing was changed.")
			return s.printObject(entry)
		}
		reply, err := s.send(ctx, remote.Request{Method: http.MethodPut, Path: target, Header: condition}, entry)
		if remote.StatusOf(err) == http.StatusPreconditionFailed && attempt < attempts {
			continue
		}
		if err != nil {
			return err
		}
		if entry["source"] == "config" && termsOf(reply) != termsBefore {
			fmt.Fprintln(s.Err, "This replaces what the config file says of it, until you change it back.")
		}
		return s.printObject(reply)
	}
}

// termsOf returns the members of a tenant or policy in which a change replaces the config file's figures.
func termsOf(entry object) string {
	return fmt.Sprint([]any{entry["plan"], entry["billing_day"], entry["limits"], entry["plans"]})
}

func ifNew() http.Header { return http.Header{"If-None-Match": {"*"}} }

func objects(list any) []object {
	if rows, ok := list.([]object); ok {
		return rows
	}
	items, _ := list.([]any)
	rows := make([]object, 0, len(items))
	for _, item := range items {
		if row, ok := item.(object); ok {
			rows = append(rows, row)
		}
	}
	return rows
}

func text(value any) string {
	s, _ := value.(string)
	return s
}
