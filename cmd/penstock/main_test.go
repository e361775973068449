package main

import (
	"context"
	"os"
	"strings"
	"testing"
)

// runStopped runs a command line whose context has ended, so that a server
// starts and stops at once.
func runStopped(t *testing.T, args ...string) (code int, output string) {
	t.Helper()
	t.Chdir(t.TempDir())
	t.Setenv("PENSTOCK_RESP", "127.0.0.1:0")
	t.Setenv("PENSTOCK_HTTP", "127.0.0.1:0")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var out strings.Builder
	root := newRootCommand()
	root.SetArgs(args)
	root.SetOut(&out)
	root.SetErr(&out)
	return execute(ctx, root), out.String()
}

func TestExitCodes(t *testing.T) {
	for _, test := range []struct {
		args string
		code int
		says string
	}{
		{"version", exitOK, "penstock "},
		{"serve --help", exitOK, "[$PENSTOCK_MAX_MEMORY]"},
		{"serve --memory --resp-idle-timeout 0", exitOK, "msg=stopped"},
		{"serve --memory --config absent.yaml", exitFailure, "absent.yaml"},
		{"serv", exitUsage, "Did you mean"},
		{"config chekc", exitUsage, "chekc"},
		{"config check", exitUsage, "penstock config check FILE"},
		{"credits add api acme", exitUsage, "penstock credits add POLICY TENANT NAME AMOUNT"},
		{"proxy --server a:6379,b", exitUsage, `"b" must be host:port`},
		{"proxy --server a:6379,", exitUsage, `"" must be host:port`},
		{"serve now", exitUsage, "now"},
		{"serve --memory --data d", exitUsage, "[data memory]"},
		{"serve --data=", exitUsage, "empty"},
		{"serve --backend valkey", exitUsage, "penstock: backend must be a URL"},
		{"migrate", exitUsage, "penstock: backend must be a URL"},
		{"serve --durability always", exitUsage, "standard, relaxed"},
		{"serve --max-memory lots", exitUsage, "--max-memory"},
		{"serve --max-memory 0", exitUsage, "--max-memory"},
		{"serve --drain-timeout -1s", exitUsage, "--drain-timeout"},
		{"serve --http 8379", exitUsage, "host:port"},
		{"serve --tls-cert cert.pem", exitUsage, "tls-key"},
		{"serve --memory --tls-cert= --tls-key=", exitUsage, "--tls-cert"},
		{"serve --memory --config=", exitUsage, "--config"},
	} {
		if code, output := runStopped(t, strings.Fields(test.args)...); code != test.code || !strings.Contains(output, test.says) ||
			strings.Count(output, "penstock: ") > 1 {
			t.Errorf("%s: exit code %d and %q, want %d and %q", test.args, code, output, test.code, test.says)
		}
	}
}

func TestFlagsWinOverVariables(t *testing.T) {
	for _, test := range []struct{ variables, flags, stores string }{
		{"", "", "penstock-data"},
		{"PENSTOCK_DATA=variable", "", "variable"},
		{"PENSTOCK_DATA=variable", "--data flag", "flag"},
		{"PENSTOCK_DATA=variable", "--memory", ""},
		{"PENSTOCK_MEMORY=true", "", ""},
		{"PENSTOCK_MEMORY=true", "--data flag", "flag"},
		{"PENSTOCK_MEMORY=false PENSTOCK_DATA=variable", "", "variable"},
	} {
		t.Run(test.variables+" "+test.flags, func(t *testing.T) {
			for variable := range strings.FieldsSeq(test.variables) {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv(name, value)
			}
			if code, output := runStopped(t, strings.Fields("serve "+test.flags)...); code != exitOK {
				t.Fatalf("exit code %d: %s", code, output)
			}
			entries, _ := os.ReadDir(".")
			var stores string
			for _, entry := range entries {
				stores += entry.Name()
			}
			if stores != test.stores {
				t.Errorf("stored in %q, want %q", stores, test.stores)
			}
		})
	}
}

func TestAWrongVariableIsNamed(t *testing.T) {
	t.Setenv("PENSTOCK_DURABILITY", "always")
	if code, output := runStopped(t, "serve"); code != exitUsage || !strings.Contains(output, "PENSTOCK_DURABILITY") {
		t.Errorf("exit code %d and %q", code, output)
	}
}
