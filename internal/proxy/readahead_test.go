package proxy

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestAClientThatStallsDoesNotHoldUpItsUsage(t *testing.T) {
	var stream bytes.Buffer
	for i := range 2000 { // more than the sockets hold
		fmt.Fprintf(&stream, "data: {\"n\": %d, \"text\": %q}\n\n", i, strings.Repeat("x", 10_000))
	}
	stream.WriteString("data: {\"usage\": 5000}\n\n")
	var sent atomic.Bool
	g := newRig(t, `
policies: {llm: {meter: true}}
routes: [{path: /*, tenant: {value: acme}, limit: {policy: llm, units: {tokens: {estimate: 1, json: [/usage]}}}}]
`, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		w.Header().Set("Trailer", "Last")
		_, err := w.Write(stream.Bytes())
		w.Header().Set("Last", "word")
		sent.Store(err == nil)
	})
	conn := g.open("GET /")
	testkit.Eventually(t, "the upstream to finish", sent.Load)

	answer := testkit.Must(http.ReadResponse(bufio.NewReader(conn), nil))
	defer answer.Body.Close()
	if got := testkit.Must(io.ReadAll(answer.Body)); !bytes.Equal(got, stream.Bytes()) || answer.Trailer.Get("Last") != "word" {
		t.Errorf("got %d bytes of %d, and the trailers %v", len(got), stream.Len(), answer.Trailer)
	}
	if rows, _, err := g.options.Store.(core.Meters).Meters(t.Context(), core.MeterQuery{}); len(rows) != 2 || rows[1].Amount != 5000 {
		t.Errorf("the meter has %v: %v", rows, err)
	}
}
