// Package progress logs how far long work has come. Short work logs nothing.
package progress

import (
	"log/slog"
	"time"
)

const interval = 2 * time.Second

// A Meter counts the bytes of one piece of work, in one goroutine.
type Meter struct {
	logger      *slog.Logger
	message     string
	done, total int64
	due         time.Time
}

// Start begins to measure work of total bytes, or zero if that is not known.
func Start(logger *slog.Logger, message string, total int64) *Meter {
	return &Meter{logger: logger, message: message, total: total, due: time.Now().Add(interval)}
}

// Add counts bytes as done.
func (m *Meter) Add(bytes int64) {
	m.done += bytes
	now := time.Now()
	if now.Before(m.due) {
		return
	}
	m.due = now.Add(interval)
	if m.total > 0 {
		m.logger.Info(m.message, "bytes", m.done, "percent", min(100*m.done/m.total, 100))
	} else {
		m.logger.Info(m.message, "bytes", m.done)
	}
}

// Write counts p, so that a meter can watch a copy.
func (m *Meter) Write(p []byte) (int, error) {
	m.Add(int64(len(p)))
	return len(p), nil
}
