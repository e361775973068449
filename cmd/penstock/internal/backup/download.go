package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/penstock-gateway/penstock/cmd/penstock/internal/remote"
	"github.com/penstock-gateway/penstock/internal/base/progress"
	"github.com/penstock-gateway/penstock/internal/store/journal"
)

// silence is how long a server may send nothing. It first finishes a snapshot
// or another backup, if one is under way.
const silence = 10 * time.Minute

// Download saves a backup of a running server as path. The file gets its name,
// replacing any other, only once it is whole, checked and on disk.
func (t Tool) Download(ctx context.Context, from remote.Server, path string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	}
	draft, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.tmp")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	size, err := t.fetch(ctx, from, draft)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := reading(ctx, draft.Name())(journal.Reader{Logger: t.Logger, Apply: func([]byte) error { return nil }}); err != nil {
		return fmt.Errorf("the server did not send a whole backup: %w", err)
	}
	if err := os.Rename(draft.Name(), path); err != nil {
		return err
	}
	if err := journal.OSDir(filepath.Dir(path)).Sync(); err != nil {
		return err
	}
	_, err = fmt.Fprintf(t.Out, "Wrote %s: %d bytes.\n", path, size)
	return err
}

func (t Tool) fetch(ctx context.Context, from remote.Server, file io.Writer) (int64, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	alarm := time.AfterFunc(silence, func() { cancel(fmt.Errorf("the server sent nothing for %v", silence)) })
	defer alarm.Stop()
	body, err := from.Open(ctx, remote.Request{Path: "/v1/admin/backup"})
	if err != nil {
		return 0, err
	}
	defer body.Close()
	size, err := io.Copy(io.MultiWriter(file, progress.Start(t.Logger, "downloading", 0), postponer{alarm}), body)
	if err != nil {
		return 0, fmt.Errorf("the backup broke off after %d bytes (the server's log may say why): %w", size, err)
	}
	return size, nil
}

type postponer struct{ alarm *time.Timer }

func (p postponer) Write(data []byte) (int, error) {
	p.alarm.Reset(silence)
	return len(data), nil
}
