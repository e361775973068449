package txtable

import (
	_ "embed"
	"strings"
)

//go:embed statements.sql
var script string

// statements holds the SQL by name. The .NET package is tested against the same file.
var statements = func() map[string]string {
	named := make(map[string]string)
	for _, section := range strings.Split(script, "-- name: ")[1:] {
		name, sql, _ := strings.Cut(section, "\n")
		named[strings.TrimSpace(name)] = strings.TrimSpace(sql)
	}
	return named
}()

func statementsFor(table string) map[string]string {
	filled := make(map[string]string, len(statements))
	for name, sql := range statements {
		filled[name] = strings.ReplaceAll(sql, "{table}", table)
	}
	return filled
}

func tableName(schema string) string {
	const name = "penstock_idempotency"
	if schema == "" {
		return name
	}
	return `"` + strings.ReplaceAll(schema, `"`, `""`) + `".` + name
}

// Schema returns the SQL that creates the table, in a schema or else on the search path.
func Schema(schema string) string {
	sql := statementsFor(tableName(schema))
	return sql["create"] + ";\n" + sql["index"] + ";\n"
}
