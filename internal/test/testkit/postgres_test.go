//go:build unix

package testkit

import "testing"

func TestPostgresKeepsCommitsOverARestart(t *testing.T) {
	p := StartPostgres(t)
	p.Query("CREATE TABLE kept AS SELECT 7 AS n, 'up' AS word")
	p.Restart()
	if got := p.Query("TABLE kept"); got != "7|up" {
		t.Errorf("the table holds %q", got)
	}
}
