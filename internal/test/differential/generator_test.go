package differential

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// A form is one line of a grammar.
type form struct {
	words []string
	exact bool
}

// readFamilies reads grammars, repeating each form as often as its weight says.
func readFamilies(t *testing.T, names ...string) (families [][]form) {
	t.Helper()
	for _, name := range names {
		text, err := os.ReadFile("testdata/" + name)
		if err != nil {
			t.Fatal(err)
		}
		for paragraph := range strings.SplitSeq(strings.ReplaceAll(string(text), "\r", ""), "\n\n") {
			var family []form
			for line := range strings.Lines(paragraph) {
				family = append(family, readForm(strings.Fields(line))...)
			}
			if len(family) > 0 {
				families = append(families, family)
			}
		}
	}
	return families
}

func readForm(words []string) []form {
	if len(words) == 0 || words[0] == "#" {
		return nil
	}
	weight, err := strconv.Atoi(strings.TrimSuffix(words[0], "x"))
	if err == nil {
		words = words[1:]
	}
	f := form{words: words}
	if words[0] == "exact" {
		f = form{words: words[1:], exact: true}
	}
	return slices.Repeat([]form{f}, max(weight, 1))
}

// A generator makes commands. The same seed always gives the same ones.
type generator struct {
	*rand.Rand
	families [][]form
	family   []form
	lastID   int // of the stream entries made so far
	serial   int // keeps any two TTLs well apart
}

func newGenerator(seed uint64, families [][]form) *generator {
	return &generator{Rand: rand.New(rand.NewPCG(seed, 0)), families: families}
}

func pick[T any](g *generator, from ...T) T { return from[g.IntN(len(from))] }

// command returns a command, and damages one in eight.
func (g *generator) command() []string {
	if g.family == nil || g.IntN(60) == 0 {
		// Drawing by form gives a family with more commands more time.
		var weighted [][]form
		for _, family := range g.families {
			weighted = append(weighted, slices.Repeat([][]form{family}, len(family))...)
		}
		g.family = pick(g, weighted...)
	}
	f := pick(g, g.family...)
	if g.IntN(10) == 0 {
		f = pick(g, pick(g, g.families...)...)
	}
	args := g.expand(f.words)
	if !f.exact && len(args) > 1 && g.IntN(8) == 0 {
		args = g.damage(args)
	}
	return args
}

func (g *generator) expand(words []string) (args []string) {
	for i := 0; i < len(words); i++ {
		if words[i] != "[" && words[i] != "{" {
			args = append(args, g.word(pick(g, strings.Split(words[i], "|")...)))
			continue
		}
		times := g.IntN(2)
		if words[i] == "{" {
			times = 1 + g.IntN(3)
		}
		end := closing(words, i)
		for range times {
			args = append(args, g.expand(words[i+1:end])...)
		}
		i = end
	}
	return args
}

// closing finds the bracket that matches the one at i.
func closing(words []string, i int) int {
	for depth := 0; ; i++ {
		switch words[i] {
		case "[", "{":
			depth++
		case "]", "}":
			if depth--; depth == 0 {
				return i
			}
		}
	}
}

func (g *generator) damage(args []string) []string {
	junk := pick(g, "", "junk", "-1", "0", "1", "2", "1.5", "01", "nan", "1-x", "(",
		"9223372036854775807", "-9223372036854775808", "9223372036854775808")
	i, j := 1+g.IntN(len(args)-1), 1+g.IntN(len(args)-1)
	switch g.IntN(8) {
	case 0:
		return slices.Delete(args, i, i+1)
	case 1:
		return args[:i]
	case 2:
		return append(args, junk)
	case 3:
		return append(args, args[i:]...)
	case 4:
		args[i], args[j] = args[j], args[i]
	case 5:
		args[0], args[i] = strings.ToLower(args[0]), strings.ToLower(args[i])
	default:
		args[i] = junk
	}
	return args
}

// word returns a value of the class that a word such as <score> names, or else the word.
func (g *generator) word(word string) string {
	switch class := strings.Trim(word, "<>"); word {
	case "<string>", "<hash>", "<list>", "<set>", "<zset>", "<stream>":
		if g.IntN(25) == 0 {
			return g.word("<key>")
		}
		return class + pick(g, "1", "1", "1", "2", "2", "3")
	case "<key>":
		return pick(g, "string", "hash", "list", "set", "zset", "stream") + pick(g, "1", "2", "3")
	case "<member>":
		return pick(g, "a", "a", "b", "b", "c", "d", "ab", "", "7", "-3", "\x00\xff\r\n")
	case "<value>":
		return pick(g, "", "text", "next to", "0", "5", "-12", "2.5", "007", "\x00\xff\r\n", "9223372036854775807")
	case "<pattern>":
		return pick(g, "*", "a*", "?", "s*[12]", "[^a-c]*", "*t?", `\a`)
	case "<group>":
		return pick(g, "g", "g", "g", "streams")
	case "<consumer>":
		return pick(g, "ann", "bob", "")
	case "<edge>":
		return pick(g, "-", "+", "["+g.word("<member>"), "("+g.word("<member>"))
	case "<seconds>", "<millis>", "<unix>", "<unixmillis>":
		return g.time(class)
	case "<newid>", "<id>", "<oldid>", "<from>", "<to>":
		return g.id(class)
	}
	return g.number(word)
}

func (g *generator) number(word string) string {
	switch word {
	case "<wide>":
		return strconv.Itoa(g.IntN(400))
	case "<count>":
		return pick(g, "0", "1", "1", "2", "3", "5", "100")
	case "<index>":
		return pick(g, "0", "0", "-1", "-1", "1", "2", "3", "-2", "-4", "100", "-100")
	case "<integer>":
		return pick(g, "1", "-1", "0", "12", "9223372036854775807", "-9223372036854775808")
	case "<decimal>":
		return pick(g, "1", "0.1", "0.2", "-2.5", "3e2", "1e-5", "inf")
	case "<score>":
		return pick(g, "0", "1", "1", "2", "3", "-1", "0.1", "2.5", "-7.25", "1e3", "1e-7", "1e30", "inf", "-inf")
	case "<bound>":
		return pick(g, "-inf", "+inf", g.number("<score>"), "("+g.number("<score>"))
	}
	return word
}

// time returns a time that has passed or one too far off to come during a test.
func (g *generator) time(class string) string {
	if g.IntN(12) == 0 {
		return pick(g, "0", "-5")
	}
	g.serial++
	seconds := int64(1+g.IntN(50))*10_000_000 + int64(g.serial)*1000
	if strings.HasPrefix(class, "unix") {
		seconds = pick(g, seconds+8e9, seconds+8e9, seconds+8e9, seconds)
	}
	if strings.HasSuffix(class, "millis") {
		seconds *= 1000
	}
	return strconv.FormatInt(seconds, 10)
}

func (g *generator) id(class string) string {
	switch class {
	case "newid":
		g.lastID += min(g.IntN(4), 1)
		return strconv.Itoa(g.lastID) + pick(g, "-*", "-*", "-*", "-1", "")
	case "from":
		return pick(g, "-", "-", g.id("oldid"), "("+g.id("oldid"))
	case "to":
		return pick(g, "+", "+", g.id("id"), "("+g.id("id"))
	case "oldid":
		return fmt.Sprint(max(g.lastID-g.IntN(30), 0), pick(g, "", "-0", "-1"))
	}
	return fmt.Sprint(max(g.lastID-g.IntN(8), 0), pick(g, "", "-0", "-0", "-1"))
}
