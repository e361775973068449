package config

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"sync"
	"time"
)

// pollInterval is how often files are looked at. A change is loaded once two
// looks agree, so that a file is not read while it is being written.
//
// Asking for the state behind the path, rather than waiting for events, treats
// writes, renames, swapped symlinks and network file systems alike.
const pollInterval = 250 * time.Millisecond

// A Watcher keeps a program in step with its config file, and with the secret
// and key files that it names.
type Watcher struct {
	path    string
	options []Option
	logger  *slog.Logger
	apply   func(*Config) error
	stop    context.CancelFunc
	stopped chan struct{}

	mu     sync.Mutex // serialises loads, and guards the rest
	loaded snapshot   // the files as they were before they were last read
	blank  bool       // the config in force sets nothing
}

// Watch loads the file and hands it to apply, then does so again whenever it
// changes. If the first load or apply fails, so does Watch. A later failure is
// logged; apply must then have left the previous config in force.
func Watch(path string, logger *slog.Logger, apply func(*Config) error, options ...Option) (*Watcher, error) {
	if logger == nil {
		logger = slog.New(slog.DiscardHandler)
	}
	w := &Watcher{path: path, options: options, logger: logger, apply: apply, stopped: make(chan struct{}), blank: true}
	if err := w.load(); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	w.stop = stop
	go w.poll(ctx)
	return w, nil
}

// Reload loads the file now, changed or not, and logs the outcome.
func (w *Watcher) Reload() error {
	if err := w.load(); err != nil {
		w.logger.Error("config not reloaded; the previous one stays in force", "file", w.path, "error", err)
		return err
	}
	w.logger.Info("config reloaded", "file", w.path)
	return nil
}

// Close stops watching, and waits for a reload that a change has started.
func (w *Watcher) Close() {
	w.stop()
	<-w.stopped
}

func (w *Watcher) load() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	r := newReading(w.path, w.options)
	cfg, err := r.load()
	w.loaded = r.sources
	if err != nil {
		return err
	}
	// A shell redirect empties the file long before it writes to it. Taking that
	// at its word would drop every limit and access key.
	if r.blank && !w.blank {
		return errors.New(w.path + ": the file is empty; write {} to remove every setting")
	}
	if err := w.apply(cfg); err != nil {
		return err
	}
	w.blank = r.blank
	for _, warning := range cfg.Warnings {
		w.logger.Warn("config warning", "warning", warning.String())
	}
	return nil
}

func (w *Watcher) poll(ctx context.Context) {
	defer close(w.stopped)
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	var previous snapshot
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		w.mu.Lock()
		loaded := w.loaded
		w.mu.Unlock()
		current := snapshot{}
		for path := range loaded {
			current.add(path)
		}
		if !current.equal(loaded) && current.equal(previous) {
			_ = w.Reload() // logged there
		}
		previous = current
	}
}

// A snapshot is the state of some files by path: nil for one that is missing.
type snapshot map[string]fs.FileInfo

func (s snapshot) add(path string) {
	s[path], _ = os.Stat(path) // reading the file reports the error
}

func (s snapshot) equal(other snapshot) bool {
	return maps.EqualFunc(s, other, func(a, b fs.FileInfo) bool {
		if a == nil || b == nil {
			return a == b
		}
		if isStream(a) && isStream(b) {
			return true // a pipe can be read only once
		}
		return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
	})
}

func isStream(info fs.FileInfo) bool { return !info.Mode().IsRegular() && !info.IsDir() }
