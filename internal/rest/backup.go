package rest

import (
	"context"
	"errors"
	"net/http"

	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/rest/oapi"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

func (s *session) GetBackup(ctx context.Context, _ oapi.GetBackupRequestObject) (oapi.GetBackupResponseObject, error) {
	return backupResponse(func(w http.ResponseWriter) error { return s.sendBackup(ctx, w) }), nil
}

type backupResponse func(http.ResponseWriter) error

func (send backupResponse) VisitGetBackupResponse(w http.ResponseWriter) error { return send(w) }

func (s *session) sendBackup(ctx context.Context, w http.ResponseWriter) error {
	out, end := s.stream(w) // snapshots wait for a backup, so its client must not stall
	defer end()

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
