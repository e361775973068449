package config

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxProblems bounds a report, so that one fault repeated in a generated file
// does not bury the rest of a log.
const maxProblems = 20

// A Problem is one fault or doubt, with its place in the file.
type Problem struct {
	File    string
	Line    int    // zero if it concerns the whole file
	Field   string // such as routes[0].cache.ttl; empty for a syntax error
	Message string
}

func (p Problem) String() string {
	text := p.File
	if p.Line > 0 {
		text += ":" + strconv.Itoa(p.Line)
	}
	if p.Field != "" {
		text += ": " + p.Field
	}
	return text + ": " + p.Message
}

// Problems is the error of a bad file: what is wrong with it, from the top down.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, 0, maxProblems+1)
	for _, p := range ps[:min(len(ps), maxProblems)] {
		lines = append(lines, p.String())
	}
	if len(ps) > maxProblems {
		lines = append(lines, "and more")
	}
	return strings.Join(lines, "\n")
}

func (ps Problems) sorted() Problems {
	slices.SortStableFunc(ps, func(a, b Problem) int { return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line) })
	return ps
}

// quote shows text from the file in a message, cut to a readable length.
func quote(text string) string {
	const most = 80
	if len(text) > most {
		return strconv.Quote(text[:most]) + "..."
	}
	return strconv.Quote(text)
}

// suggest ends a message about a word that is not among known: with the near
// miss if there is one, or else with the choices.
func suggest(word string, known []string) string {
	if near := nearest(word, known); near != "" {
		return fmt.Sprintf("; did you mean %q?", near)
	}
	if len(known) == 0 || len(known) > 16 {
		return ""
	}
	return "; expected " + alternatives(known)
}

// nearest returns the known word that a person most likely meant, or "".
func nearest(word string, known []string) string {
	word = fold(word)
	if len(word) > 128 {
		return ""
	}
	best, least := "", max(2, len(word)/3)+1
	for _, candidate := range known {
		d := levenshtein.ComputeDistance(word, fold(candidate))
		if d < least && d < len(word) {
			best, least = candidate, d
		}
	}
	if best != "" || len(word) < 3 {
		return best
	}
	for _, candidate := range known {
		if c := fold(candidate); strings.HasPrefix(c, word) || strings.HasPrefix(word, c) {
			return candidate
		}
	}
	return ""
}

// fold drops the differences between token_bucket, token-bucket and TokenBucket.
func fold(word string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || r == ' ' {
			return -1
		}
		return r
	}, strings.ToLower(word))
}

func alternatives(words []string) string {
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " or " + words[last]
}
