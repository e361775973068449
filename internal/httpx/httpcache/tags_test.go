package httpcache

import (
	"encoding/json"
	"errors"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/httpx/format"
)

type keyVectors struct {
	Rules []struct {
		format.QueryRule
		Vary                                    []string
		IgnoreCookies                           []string `json:"ignore_cookies"`
		Request                                 http.Header
		Target, Part, Narrowed, Cookies, Suffix string
		Hides                                   bool
	}
	Tags []struct {
		Target, Owner string
		Narrowed      bool
		Tags          []string
	}
	Prefixes []struct {
		URLs []string
		Tag  string // empty if they are refused
	}
	Groups []struct{ Lines, Groups []string }
	Writes []struct {
		Writer            string
		Status            int
		Request, Response http.Header
		Tags              []string
	}
}

func readKeyVectors(t *testing.T) (v keyVectors) {
	t.Helper()
	data, err := os.ReadFile("../format/testdata/cache_keys.json")
	if err = errors.Join(err, json.Unmarshal(data, &v)); err != nil {
		t.Fatal(err)
	}
	if min(len(v.Rules), len(v.Tags), len(v.Prefixes), len(v.Groups), len(v.Writes)) == 0 {
		t.Fatal("a section of the vectors is empty")
	}
	return v
}

func TestKeyRuleVectors(t *testing.T) {
	for _, v := range readKeyVectors(t).Rules {
		rules, sent := format.NewKeyRules(v.QueryRule, v.Vary, v.IgnoreCookies), httptest.NewRequest(http.MethodGet, v.Target, nil)
		sent.Header = v.Request
		r, hides := rules.Narrow(sent)
		got := []string{r.RequestURI, r.URL.RequestURI(), strings.Join(r.Header["Cookie"], "\n"), rules.Suffix(r.Header)}
		if v.Part != "" {
			got[3] += format.OwnSuffix(v.Part)
		}
		if !slices.Equal(got, []string{v.Narrowed, v.Narrowed, v.Cookies, v.Suffix}) || hides != v.Hides || sent.URL.RequestURI() != v.Target {
			t.Errorf("%+v: got %q, %t", v, got, hides)
		}
	}
}

func TestTagVectors(t *testing.T) {
	vectors := readKeyVectors(t)
	for _, v := range vectors.Tags {
		if got := format.NewPage("h", v.Target).Tags(v.Owner, v.Narrowed); !slices.Equal(got, v.Tags) {
			t.Errorf("%+v: got %q", v, got)
		}
	}
	for _, v := range vectors.Prefixes {
		for _, url := range v.URLs {
			if got, err := format.PrefixTag(url); got != v.Tag || (err != nil) != (v.Tag == "") {
				t.Errorf("%q: got %q, %v; want %q", url, got, err, v.Tag)
			}
		}
		if again, err := format.RespellTag(v.Tag); again != v.Tag || err != nil {
			t.Errorf("%q is respelt as %q, %v", v.Tag, again, err)
		}
	}
	for _, v := range vectors.Groups {
		if got := Groups(v.Lines); !slices.Equal(got, v.Groups) {
			t.Errorf("%q: got %q", v.Lines, got)
		}
	}
	for _, v := range vectors.Writes {
		page := format.NewPage("h", "/a")
		got := append(GroupTags(page, v.Request, Groups(v.Response[InvalidationHeader])), Invalidated(page, v.Request, v.Writer, v.Status, v.Response)...)
		if !slices.Equal(got, v.Tags) {
			t.Errorf("%+v: got %q", v, got)
		}
	}
}

func TestInvalidatingAURLReachesWhateverAnswersIt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := strings.Fields("a b %61 u_ u_x = & & & %26 + %2B % ? * ; é")
	queries := []format.QueryRule{{Sort: true}, {Ignore: []string{"u_*"}}, {Only: []string{"b"}, Sort: true}, {Ignore: []string{"*"}}}
	for i := range 4000 {
		target := "/p?"
		for range random.IntN([]int{12, 400}[i%2]) {
			target += pieces[random.IntN(len(pieces))]
		}
		rule, asked := queries[random.IntN(len(queries))], format.NewPage("h", target)
		stored := format.NewKeyRules(rule, nil, nil).Page(asked).Tags("t", true)
		for _, tag := range []string{asked.Tag(), asked.WriteTag("t")} {
			if !slices.ContainsFunc(append(format.QueryTags(tag), tag), func(stamp string) bool { return slices.Contains(stored, stamp) }) {
				t.Fatalf("with %+v, %s does not reach %s", rule, tag, stored[0])
			}
		}
	}
}
