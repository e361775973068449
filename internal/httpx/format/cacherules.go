package format

import (
	"net/http"
	"slices"
	"strings"

	"github.com/penstock-gateway/penstock/internal/base/glob"
)

// maxParameters bounds the work for one URL. A query with more is keyed as it was sent.
const maxParameters = 64

// A QueryRule says which parameters of a query count, and whether their order does.
type QueryRule struct {
	Ignore, Only []string
	Sort         bool
}

// KeyRules say what a route leaves out of its cache key, and what it adds.
type KeyRules struct {
	ignore, only, cookies patterns
	sort                  bool
	vary                  []string
}

// NewKeyRules returns the rules for a route's settings.
func NewKeyRules(query QueryRule, vary, ignoreCookies []string) *KeyRules {
	return &KeyRules{
		ignore: newPatterns(query.Ignore, parameterName), only: newPatterns(query.Only, parameterName), sort: query.Sort,
		cookies: newPatterns(ignoreCookies, strings.TrimSpace), vary: VaryNames(vary),
	}
}

// NarrowsQuery reports whether one entry may answer several queries.
func (k *KeyRules) NarrowsQuery() bool { return k.sort || len(k.ignore)+len(k.only) > 0 }

// Suffix returns what the rules add to a page's key.
func (k *KeyRules) Suffix(request http.Header) (suffix string) {
	if k.NarrowsQuery() {
		suffix = ":query"
	}
	if len(k.vary) > 0 {
		suffix += ":vary-" + Variant(k.vary, request)
	}
	return suffix
}

// OwnSuffix returns what follows [KeyRules.Suffix] for the result of a route's function.
func OwnSuffix(part string) string { return ":key-" + shortDigest([]byte(part)) }

// Narrow returns r without what the key leaves out, so that a handler cannot build
// an entry from it. That is r itself if there is nothing to leave out.
//
// It also reports whether a rule that names nothing, such as *, took what may be a
// credential. Code that ran before may have signed someone in with that.
func (k *KeyRules) Narrow(r *http.Request) (narrowed *http.Request, hidCredential bool) {
	sent := Target(r)
	target, hidParameter := k.target(sent)
	cookies, dropped, hidCookie := k.cookieLines(r.Header["Cookie"])
	if target == sent && !dropped {
		return r, false
	}
	narrowed = r.Clone(r.Context())
	if target != sent {
		narrowed.URL.RawQuery, _ = k.query(r.URL.RawQuery) // which outer middleware may have rewritten
		narrowed.RequestURI, narrowed.URL.ForceQuery, narrowed.Form = target, false, nil
	}
	if dropped {
		if narrowed.Header["Cookie"] = cookies; cookies == nil {
			delete(narrowed.Header, "Cookie")
		}
	}
	return narrowed, hidParameter || hidCookie
}

// Page returns the page whose entries answer a request for p.
func (k *KeyRules) Page(p Page) Page {
	p.Target, _ = k.target(p.Target)
	return p
}

func (k *KeyRules) target(sent string) (target string, hidCredential bool) {
	if !k.NarrowsQuery() {
		return sent, false
	}
	path, query, _ := strings.Cut(sent, "?")
	if query == "" || strings.Count(query, "&")+strings.Count(query, "%26") >= maxParameters { // as QueryTags counts
		return sent, false
	}
	if query, hidCredential = k.query(query); query == "" {
		return path, hidCredential
	}
	return path + "?" + query, hidCredential
}

// query keeps the spelling of each parameter, and the order of those with one name.
func (k *KeyRules) query(sent string) (query string, hidCredential bool) {
	type parameter struct{ name, text string }
	var kept []parameter
	for text := range strings.SplitSeq(sent, "&") {
		name, _, _ := strings.Cut(text, "=")
		switch name = parameterName(name); {
		case text == "":
		case k.ignore.match(name), len(k.only) > 0 && !k.only.match(name):
			hidCredential = hidCredential || !k.ignore.name(name) && roleByName(name) != roleNone
		default:
			kept = append(kept, parameter{name, text})
		}
	}
	if k.sort {
		slices.SortStableFunc(kept, func(a, b parameter) int { return strings.Compare(a.name, b.name) })
	}
	texts := make([]string, len(kept))
	for i, p := range kept {
		texts[i] = p.text
	}
	return strings.Join(texts, "&"), hidCredential
}

// parameterName gives all the spellings of a name one form.
func parameterName(name string) string {
	return string(appendRespelt(nil, strings.ReplaceAll(name, "+", " "), ""))
}

func (k *KeyRules) cookieLines(sent []string) (lines []string, dropped, hidCredential bool) {
	if len(k.cookies) == 0 {
		return sent, false, false
	}
	var kept []string
	for pair := range strings.SplitSeq(strings.Join(sent, ";"), ";") {
		pair = strings.Trim(pair, " \t")
		switch name, _, _ := strings.Cut(pair, "="); {
		case pair == "":
		case k.cookies.match(name):
			dropped, hidCredential = true, hidCredential || !k.cookies.name(name) && !namesNobody(name)
		default:
			kept = append(kept, pair)
		}
	}
	if kept != nil {
		lines = []string{strings.Join(kept, "; ")}
	}
	return lines, dropped, hidCredential
}

// patterns are names in which * stands for any text, in the syntax of [glob.Match].
type patterns []string

func newPatterns(given []string, respell func(string) string) patterns {
	literal := strings.NewReplacer(`\`, `\\`, "?", `\?`, "[", `\[`)
	all := make(patterns, len(given))
	for i, pattern := range given {
		parts := strings.Split(pattern, "*")
		for j, part := range parts {
			parts[j] = literal.Replace(respell(part))
		}
		all[i] = strings.Join(parts, "*")
	}
	return all
}

func (ps patterns) match(name string) bool {
	return slices.ContainsFunc(ps, func(p string) bool { return glob.Match(p, name) })
}

// name is match for the patterns that are more than a *.
func (ps patterns) name(name string) bool {
	return slices.ContainsFunc(ps, func(p string) bool { return strings.Trim(p, "*") != "" && glob.Match(p, name) })
}
