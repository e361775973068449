package tally

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/settings"
)

const none = -1

func read(t *testing.T, pointers string, body []byte, piece int) int64 {
	t.Helper()
	sum, err := settings.ParseSum(strings.Fields(pointers))
	if err != nil {
		t.Fatal(err)
	}
	var r Reader
	r.Watch(sum)
	for p := range slices.Chunk(body, piece) {
		_, _ = r.Write(p)
	}
	r.End()
	if cap(r.text.json.token) > 1024 {
		t.Errorf("the reader holds %d bytes", cap(r.text.json.token))
	}
	if amount, found := r.Amount(sum); found {
		return amount
	}
	return none
}

func compressed[W io.WriteCloser](with func(io.Writer) W, body string) []byte {
	var out bytes.Buffer
	w := with(&out)
	_, _ = io.WriteString(w, body)
	w.Close()
	return out.Bytes()
}

func TestAmounts(t *testing.T) {
	const start = `data: {"message":{"usage":{"input_tokens":20,"cache_read_input_tokens":300,"output_tokens":1}}}` + "\n\n"
	for _, c := range []struct {
		pointers, body string
		want           int64
	}{
		{"/a /b/c", "\ufeff" + ` { "a" : 1, "b": {"x": {"c": 9}, "c": 20}, "c": 9}`, 21},
		{"/a", `{"a":0}`, 0},
		{"/a", `{"a":1}` + "\n" + `{"a":7}{"a":null}`, 7},
		{"/a", `{"s":"\\","t":"\",\"a\":9,{[","a":2,"b":[{"a":9}]}`, 2},
		{"/a", `{"s":"` + strings.Repeat("x", 5000) + `","d":` + strings.Repeat("[", 5000) + strings.Repeat("]", 5000) + `,"a":3}`, 3},
		{"/a~1b/é", `{"a\/b":{"\u00e9":4}}`, 4},
		{"/a /b /c", `{"a":1e3,"b":1.5,"c":"10"}`, 1012},
		{"/a /b", `{"a":1e30,"b":1e30}`, core.MaxCount},
		{"/a /b /c /d /e", `{"a":-1,"b":"NaN","c":[1],"d":{"d":1},"e":true}`, none},
		{"/a", `{"a":12`, none},
		{"/1/a", `[{"a":1},{"a":2},{"a":3}]`, 2},
		{"/a/*/n", `{"a":[{"n":9}]} {"a":[{"n":1},{},{"n":2}]}`, 3},
		{"/a", "data: {\"a\":1}\n\ndata:{\"a\":5}\n\ndata: [DONE]\n\n", 5},
		{"/a", ": hi\r\nevent: x\r\ndata: {\"a\":\r\ndata: 6}\r\n\r\nid: {\"a\":9}\r\n: data: {\"a\":9}\r\n\r\n", 6},
		{"/a", "data: an \"open { quote\r\rdata: {\"a\":8}", 8},
		{"/a", "x marks no zlib stream", none},
		{"openai", `{"usage":{"prompt_tokens":3,"completion_tokens":4,"total_tokens":7}}`, 7},
		{"openai_input", `{"usage":{"input_tokens":3,"output_tokens":4,"total_tokens":7}}`, 3},
		{"openai_output", "data: {\"response\":{\"usage\":null}}\n\ndata: {\"response\":{\"usage\":{\"output_tokens\":4}}}\n\n", 4},
		{"anthropic", start + `data: {"usage":{"output_tokens":50}}`, 370},
		{"anthropic", start + `data: {"usage":{"input_tokens":25,"cache_read_input_tokens":null,"output_tokens":50}}`, 375},
		{"anthropic_input", `{"usage":{"input_tokens":5,"iterations":[{"type":"compaction","input_tokens":900},{"input_tokens":5}]}}`, 905},
	} {
		for coding, body := range map[string][]byte{
			"plain": []byte(c.body), "gzip": compressed(gzip.NewWriter, c.body), "deflate": compressed(zlib.NewWriter, c.body),
		} {
			for _, piece := range []int{1, 7, 1 << 20} {
				if got := read(t, c.pointers, body, piece); got != c.want {
					t.Errorf("%s in %.90q, %s in pieces of %d: got %d, want %d", c.pointers, c.body, coding, piece, got, c.want)
				}
			}
		}
	}
}

// randomValue also notes the number at each pointer below path.
func randomValue(random *rand.Rand, path string, numbers map[string]int64) any {
	switch kind := random.IntN(6); {
	case len(path) < 8 && (kind < 2 || path == ""):
		object := map[string]any{}
		for _, name := range []string{"0", "1", "a"}[random.IntN(3):] {
			object[name] = randomValue(random, path+"/"+name, numbers)
		}
		return object
	case len(path) < 8 && kind == 2:
		array := []any{}
		for i := range random.IntN(3) {
			array = append(array, randomValue(random, path+"/"+strconv.Itoa(i), numbers))
		}
		return array
	case kind == 3:
		return `\","a":1}]`[random.IntN(3):]
	}
	numbers[path] = random.Int64N(1000)
	return numbers[path]
}

func TestRandomDocuments(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		numbers := map[string]int64{}
		body, err := json.Marshal(randomValue(random, "", numbers))
		if err != nil {
			t.Fatal(err)
		}
		for _, pointer := range []string{"/a", "/a/a", "/a/0", "/1/1", "/a/0/a", "/a/1/0"} {
			want, ok := numbers[pointer]
			if !ok {
				want = none
			}
			if got := read(t, pointer, body, 1+random.IntN(20)); got != want {
				t.Fatalf("%s in %s: got %d, want %d", pointer, body, got, want)
			}
		}
	}
}

func TestAsk(t *testing.T) {
	const asks = `"stream_options":{"include_usage":true}}`
	for _, c := range []struct {
		endpoint   Endpoint
		body, want string
		added      bool
		err        error
	}{
		{completions, `{"stream":false,"x":{"stream":true}}`, "", false, nil},
		{completions, ` { "n" : 1e400 , "stream": true } `, `{"n" : 1e400,"stream": true,` + asks, true, nil},
		{completions, `{"stream":true,` + asks, `{"stream":true,` + asks, false, nil},
		{completions, `{"stream_options":null,"Str\u0065am":1}`, `{"Str\u0065am":1,` + asks, true, nil},
		{completions, `{"stream":true,"stream_options":{"include_usage":true},"STREAM_OPTIONS":{"Include_Usage":false,"x":1}}`,
			`{"stream":true,"stream_options":{"x":1,"include_usage":true}}`, true, nil},
		{completions, `{"stream":true,"x":NaN}`, "", false, errNoObject},
		{completions, `{"stream":true} {}`, "", false, errNoObject},
		{completions, string(compressed(gzip.NewWriter, `{"stream":true}`)), "", false, errNoObject},
		{responses, `{"stream":true,"background":false}`, "", false, nil},
		{responses, `{"background":true}`, "", false, errBackground},
	} {
		if got, added, err := c.endpoint.Ask([]byte(c.body)); string(got) != c.want || added != c.added || !errors.Is(err, c.err) {
			t.Errorf("%q: got %s, %t, %v", c.body, got, added, err)
		}
	}
}

func TestTrimmerTakesOnlyTheChunkOfUsage(t *testing.T) {
	before := `data: {"choices":[],"prompt_filter_results":[]}` + "\n\ndata: " + strings.Repeat("x", 2*maxUsageChunk) + "\n\n" +
		`data: {"choices":[{"index":0}],"usage":{"total_tokens":1}}` + "\n\n"
	const usage, after = `data: {"choices": [], "usage": {"total_tokens": 2}}` + "\r\n\r\n", "data: [DONE]"
	for _, piece := range []int{1, 100, 1 << 20} {
		var trimmer Trimmer
		var got []byte
		for p := range slices.Chunk([]byte(before+usage+after), piece) {
			got = append(got, trimmer.Trim(p)...)
		}
		if got = append(got, trimmer.Rest()...); string(got) != before+after {
			t.Errorf("in pieces of %d, the stream ends in %q", piece, got[len(got)-150:])
		}
	}
}
