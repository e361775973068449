package main

import (
	"context"
	"net/http"

	"github.com/penstock-gateway/penstock/middleware"
)

type dish struct {
	Name  string `json:"dish"`
	Cents int    `json:"cents"`
}

func (r *restaurant) showMenu(w http.ResponseWriter, req *http.Request) error {
	columns := func(d *dish) []any { return []any{&d.Name, &d.Cents} }
	menu, err := query(req.Context(), r.db, columns, "SELECT dish, cents FROM menu ORDER BY dish")
	if err != nil {
		return err
	}
	middleware.CacheTag(req.Context(), "menu")
	return writeJSON(w, http.StatusOK, menu)
}

func (r *restaurant) setPrice(w http.ResponseWriter, req *http.Request) error {
	var d dish
	if err := readJSON(w, req, &d); err != nil {
		return err
	}
	if d.Name = req.PathValue("dish"); d.Cents <= 0 {
		return refusal{http.StatusUnprocessableEntity, "cents must be positive"}
	}
	ctx := context.WithoutCancel(req.Context()) // a client that hangs up must not stop the purge
	if _, err := r.db.ExecContext(ctx, "INSERT OR REPLACE INTO menu VALUES (?, ?)", d.Name, d.Cents); err != nil {
		return err
	}
	if err := middleware.InvalidateTags(ctx, r.store, "menu"); err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, d)
}
