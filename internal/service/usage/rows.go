package usage

import (
	"context"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// Format 1 kept a row for each pair and hour. Rows are read until they expire, and never written.
const (
	rowDatabase = 1
	rowPrefix   = "penstock:usage:"
)

// loadRows returns the buckets of a pair's row in each of the books.
func (r *Recorder) loadRows(ctx context.Context, books []book, of Pair) ([][]byte, error) {
	return r.load(ctx, rowDatabase, keysOf(books, func(b book) []byte {
		return fmt.Appendf(nil, "%s%s:%s:%s:%d",
			rowPrefix, url.QueryEscape(b.namespace), url.QueryEscape(of.Policy), url.QueryEscape(of.Tenant), b.hour)
	}))
}

// eachRow visits the pair of each row from the given book on.
func (r *Recorder) eachRow(ctx context.Context, from book, visit func(Pair)) error {
	if r.noRows.Load() {
		return nil
	}
	none := true
	err := r.system.Each(ctx, rowDatabase, func(key []byte, _ backend.Value) bool {
		parts := strings.Split(strings.TrimPrefix(string(key), rowPrefix), ":")
		if len(parts) != 4 {
			return true
		}
		none = false
		for i := range parts {
			parts[i], _ = url.QueryUnescape(parts[i])
		}
		if hour, _ := strconv.ParseInt(parts[3], 10, 64); parts[0] == from.namespace && hour >= from.hour {
			visit(Pair{parts[1], parts[2]})
		}
		return true
	})
	r.noRows.Store(none && err == nil)
	return err
}
