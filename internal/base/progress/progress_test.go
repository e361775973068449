package progress_test

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/internal/base/progress"
)

func TestOnlyLongWorkIsLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		meter := progress.Start(slog.New(slog.NewTextHandler(&log, nil)), "reading", 50)
		for range 5 {
			time.Sleep(time.Second)
			meter.Add(10)
		}
		got := log.String()
		if strings.Count(got, "\n") != 2 || !strings.Contains(got, "bytes=20 percent=40") || !strings.Contains(got, "percent=80") {
			t.Errorf("want a record after two seconds and one after four, got:\n%s", got)
		}
	})
}
