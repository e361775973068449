package domains

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

func TestWildcardsAgreeWithRegexp(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	word := func(letters string) string {
		b := make([]byte, rng.IntN(5))
		for i := range b {
			b[i] = letters[rng.IntN(len(letters))]
		}
		return string(b)
	}
	for range 3000 {
		pattern, value := word("ab*")+"*"+word("ab*"), word("ab")+word("ab")
		want := regexp.MustCompile("^" + strings.ReplaceAll(pattern, "*", ".*") + "$").MatchString(value)
		if matches(pattern, value) != want {
			t.Fatalf("matches(%q, %q) is not %t", pattern, value, want)
		}
	}
}

type entry [2]string

func (e entry) GetKey() string   { return e[0] }
func (e entry) GetValue() string { return e[1] }

func TestAValueCannotPoseAsFurtherEntries(t *testing.T) {
	one, two := IdentityOf([]entry{{"a", "1&b=2"}}), IdentityOf([]entry{{"a", "1"}, {"b", "2"}})
	if one.Caller() == two.Caller() || one.PlainCaller() == two.PlainCaller() {
		t.Errorf("they are %q and %q", one.PlainCaller(), two.PlainCaller())
	}
}
