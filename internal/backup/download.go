package backup

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/internal/journal"
	"github.com/penstock-gateway/penstock/internal/progress"
)

// A Server is where a backup comes from.
type Server struct {
	URL    string // of the HTTP port
	Secret string // of an admin key, if the server has keys
	CAFile string // PEM certificates to trust in place of the system's
}

// silence is how long a server may send nothing. It first finishes a snapshot
// or another backup, if one is under way.
const silence = 10 * time.Minute

// Download saves a backup of a running server as path. The file gets its name,
// replacing any other, only once it is whole, checked and on disk.
func (t Tool) Download(ctx context.Context, from Server, path string) error {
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

func (t Tool) fetch(ctx context.Context, from Server, file io.Writer) (int64, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	alarm := time.AfterFunc(silence, func() { cancel(fmt.Errorf("the server sent nothing for %v", silence)) })
	defer alarm.Stop()
	body, err := from.open(ctx)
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

func (s Server) open(ctx context.Context) (io.ReadCloser, error) {
	transport := &http.Transport{DisableKeepAlives: true}
	if s.CAFile != "" {
		pem, err := os.ReadFile(s.CAFile)
		if err != nil {
			return nil, err
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", s.CAFile)
		}
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(s.URL, "/")+"/v1/admin/backup", nil)
	if err != nil {
		return nil, err
	}
	if s.Secret != "" {
		req.Header.Set("Authorization", "Bearer "+s.Secret)
	}
	res, err := transport.RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", req.URL.Redacted(), err)
	}
	if res.StatusCode == http.StatusOK {
		return res.Body, nil
	}
	defer res.Body.Close()
	var problem struct{ Detail string }
	_ = json.NewDecoder(io.LimitReader(res.Body, 4096)).Decode(&problem) // without one, the status must do
	if res.StatusCode == http.StatusUnauthorized && s.Secret == "" {
		problem.Detail = "Set PENSTOCK_KEY to the secret of an admin key."
	}
	return nil, errors.New(strings.TrimSpace(fmt.Sprintf("the server answered %s. %s", res.Status, problem.Detail)))
}
