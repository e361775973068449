package main

import (
	"strings"
	"testing"
)

func TestServeStopsWithItsInput(t *testing.T) {
	var out strings.Builder
	root := newRootCommand()
	root.SetArgs(strings.Fields("serve --memory --resp 127.0.0.1:0 --http 127.0.0.1:0 --stop-with-stdin"))
	root.SetIn(strings.NewReader("ignored"))
	root.SetErr(&out)
	if code := execute(t.Context(), root); code != exitOK || !strings.Contains(out.String(), "msg=stopped") {
		t.Errorf("ended with %d after %s", code, &out)
	}
}
