package resp_test

import (
	"bytes"
	"io"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/penstock-gateway/penstock/internal/resp"
)

const depth = 16

var hotCommands = []struct{ name, command, reply string }{
	{"GET", "GET k", "$5\r\nvalue\r\n"},
	{"SET", "SET k value EX 600", "+OK\r\n"},
	{"INCRBY", "INCRBY count 0", ":0\r\n"},
	{"FILLGET", "FILLGET k 1000", "*2\r\n$3\r\nHIT\r\n$5\r\nvalue\r\n"},
	{"IDEM", "IDEM.BEGIN i 0123456789abcdef0123456789abcdef01234567 LOCK 600000", "*1\r\n$7\r\npending\r\n"},
}

// roundTrip returns a function that sends one pipeline and checks its replies.
func roundTrip(t testing.TB, command, reply string) func() {
	c := serve(t, resp.Config{}).dial()
	c.send("SET k value", "IDEM.BEGIN i 0123456789abcdef0123456789abcdef01234567 LOCK 600000").expect("+OK", "[")
	request, want := bytes.Repeat(pipeline(command), depth), bytes.Repeat([]byte(reply), depth)
	got := make([]byte, len(want))
	return func() {
		_, err := c.Write(request)
		if err == nil {
			_, err = io.ReadFull(c.Conn, got)
		}
		if err != nil || !bytes.Equal(got, want) {
			t.Fatalf("got %q, %v", got, err)
		}
	}
}

func TestHotCommandsDoNotAllocate(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector empties pools at random")
	}
	for _, tt := range hotCommands {
		t.Run(tt.name, func(t *testing.T) {
			if allocs := testing.AllocsPerRun(200, roundTrip(t, tt.command, tt.reply)); allocs != 0 {
				t.Errorf("%v allocations for %d commands", allocs, depth)
			}
		})
	}
}

func BenchmarkPipeline(b *testing.B) {
	for _, tt := range hotCommands {
		b.Run(tt.name, func(b *testing.B) {
			run := roundTrip(b, tt.command, tt.reply)
			b.ReportAllocs()
			for b.Loop() {
				run()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*depth), "ns/command")
		})
	}
}
