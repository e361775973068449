package rest

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/listen/stall"
	"github.com/penstock-gateway/penstock/internal/rest/oapi"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// backupChunk is what a client must take within each stall.Timeout, because
// snapshots wait for its backup.
const backupChunk = 64 << 10

func (s *session) GetBackup(ctx context.Context, _ oapi.GetBackupRequestObject) (oapi.GetBackupResponseObject, error) {
	return backupResponse(func(w http.ResponseWriter) error { return s.sendBackup(ctx, w) }), nil
}

type backupResponse func(http.ResponseWriter) error

func (send backupResponse) VisitGetBackupResponse(w http.ResponseWriter) error { return send(w) }

func (s *session) sendBackup(ctx context.Context, w http.ResponseWriter) error {
	out := &backupWriter{session: s, w: w, control: http.NewResponseController(w)}
	// Some writers have no deadlines. Where there are, the time to send a request
	// must not bound its answer, nor this answer the next on the connection.
	_ = out.control.SetReadDeadline(time.Time{})
	defer func() { _ = out.control.SetWriteDeadline(time.Time{}) }()

	w.Header().Set("Content-Type", "application/octet-stream")
	err := s.Node.Backend.Backup(ctx, out)
	if err == nil {
		s.audit("backup", "*", "bytes", out.sent)
		return nil
	}
	if errors.Is(err, backend.ErrNoBackup) {
		problem.New(problem.NotFound, "This server keeps its data in another store. Back that one up.").Write(w)
		return nil
	}
	s.Logger.Warn("backup failed", "by", s.grant.Name, "remote", s.remote, "bytes", out.sent, "error", err)
	if out.sent == 0 {
		problemOf(err).Write(w)
		return nil
	}
	return err
}

// A backupWriter gives up on a client that stalls or has lost its access key,
// and when the server stops.
type backupWriter struct {
	*session
	w       http.ResponseWriter
	control *http.ResponseController
	sent    int
}

func (b *backupWriter) Write(data []byte) (written int, err error) {
	for chunk := range slices.Chunk(data, backupChunk) {
		select {
		case <-b.Stopping:
			return written, stopping()
		case <-b.grant.Revoked:
			return written, wrongKey()
		default:
		}
		_ = b.control.SetWriteDeadline(time.Now().Add(stall.Timeout)) // as in sendBackup
		b.sent += len(chunk)
		n, err := b.w.Write(chunk)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}
