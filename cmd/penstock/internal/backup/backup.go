// Package backup is the work behind the commands backup, restore, verify and
// repair. Each prints what it did, and logs its progress.
package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/progress"
	"github.com/penstock-gateway/penstock/internal/store/archive"
	"github.com/penstock-gateway/penstock/internal/store/embedded"
	"github.com/penstock-gateway/penstock/internal/store/journal"
)

// A Tool works on backups and on data directories that no server is using.
type Tool struct {
	Out    io.Writer
	Logger *slog.Logger
	Now    func() time.Time

	// TokensAbove is a token that a new directory must start above.
	TokensAbove core.Token
}

// Verify loads a data directory or a backup as a start would, and changes nothing.
func (t Tool) Verify(ctx context.Context, source string) error {
	image, err := embedded.Load(t.Logger, nil, reading(ctx, source))
	if err != nil {
		return journal.Advise(err)
	}
	_, err = fmt.Fprintf(t.Out, "%s is sound: %s.\n", source, describe(image))
	return err
}

// Restore makes a new data directory of a backup, or of a copied directory.
func (t Tool) Restore(ctx context.Context, source, dir string) error {
	_, err := t.copy(ctx, source, dir, embedded.Load)
	return journal.Advise(err)
}

// Repair is Restore that leaves out what is damaged, and says what that was.
func (t Tool) Repair(ctx context.Context, source, dir string) error {
	image, err := t.copy(ctx, source, dir, embedded.Salvage)
	if err != nil {
		return err
	}
	_, err = io.WriteString(t.Out, describeLosses(image))
	return err
}

type loader func(*slog.Logger, journal.Dir, func(journal.Reader) error) (*embedded.Image, error)

func (t Tool) copy(ctx context.Context, source, dir string, load loader) (image *embedded.Image, err error) {
	if _, err := os.Stat(source); err != nil {
		return nil, err
	}
	target, err := journal.Create(journal.OSDir(dir)) // first, as loading may take long
	if err != nil {
		return nil, err
	}
	defer target.Close()
	filled := false
	defer func() {
		if !filled {
			err = errors.Join(err, archive.Remove(journal.OSDir(dir)))
		}
	}()
	if image, err = load(t.Logger, journal.OSDir(dir), reading(ctx, source)); err != nil {
		return nil, err
	}
	if keys, _, memory := image.Size(); keys == 0 && memory == 0 && len(image.Losses) > 0 {
		return nil, fmt.Errorf("nothing can be salvaged: %w", &image.Losses[0].DamageError)
	}
	start, err := image.LeadTokens(t.Now(), t.TokensAbove)
	if err != nil {
		return nil, err
	}
	meter := progress.Start(t.Logger, "writing the data directory", 0)
	err = target.Fill(func(write func([]byte) error) error {
		return image.Export(ctx)(func(ops []byte) error {
			meter.Add(int64(len(ops)))
			return write(ops)
		})
	})
	if filled = err == nil; !filled {
		return nil, err
	}
	_, err = fmt.Fprintf(t.Out, "Wrote %s: %s. Tokens go on above %d.\n", dir, describe(image), start)
	return image, err
}

// reading reads path, which is a data directory or a backup.
func reading(ctx context.Context, path string) func(journal.Reader) error {
	return func(r journal.Reader) error {
		switch info, err := os.Stat(path); {
		case err != nil:
			return err
		case info.IsDir():
			return r.ReadDir(ctx, journal.ReadOnlyDir{OSDir: journal.OSDir(path)})
		case !info.Mode().IsRegular():
			return fmt.Errorf("%s is neither a file nor a directory", path)
		}
		return r.ReadBackup(ctx, journal.ReadOnlyDir{OSDir: journal.OSDir(filepath.Dir(path))}, filepath.Base(path))
	}
}
