package rest

import (
	"net/http"

	"github.com/penstock-gateway/penstock/internal/rest/oapi"
	"github.com/penstock-gateway/penstock/internal/service/access"
)

func (d *Handler) serveProfile(w http.ResponseWriter, r *http.Request) {
	if d.Profiles == nil {
		notFound(w, r)
		return
	}
	if _, err := d.Admit(w, r, &oapi.Operation{Role: access.Admin, Query: []string{"seconds", "debug", "gc"}}); err != nil {
		d.Fail(w, r, err)
		return
	}
	d.Profiles.ServeHTTP(w, r)
}
