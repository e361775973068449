package certs_test

import (
	"bytes"
	"log/slog"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/internal/listen/certs"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestRenewalTakesEffectOnceBothFilesAreReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca := testkit.NewCA(t)
		certFile, keyFile := ca.Issue("old")
		newCert, newKey := ca.Issue("new")
		var log bytes.Buffer
		source, err := certs.Open(certFile, keyFile, slog.New(slog.NewTextHandler(&log, nil)))
		testkit.NoError(t, err)
		serves := func(want string) {
			t.Helper()
			time.Sleep(time.Second)
			cert, err := source.Config().GetCertificate(nil)
			testkit.NoError(t, err)
			if got := cert.Leaf.Subject.CommonName; got != want {
				t.Fatalf("serving certificate %q, want %q", got, want)
			}
		}

		testkit.NoError(t, os.Rename(newCert, certFile))
		serves("old")
		serves("old")
		if n := strings.Count(log.String(), "certificate not reloaded"); n != 1 {
			t.Errorf("the mismatch was logged %d times, want once:\n%s", n, &log)
		}
		testkit.NoError(t, os.Rename(newKey, keyFile))
		serves("new")
	})
}

func TestOpen(t *testing.T) {
	certFile, keyFile := testkit.NewCA(t).Issue("server")
	pem, err := os.ReadFile(certFile)
	testkit.NoError(t, err)
	logger := slog.New(slog.DiscardHandler)

	fromWindows := testkit.WriteFile(t, "cert.pem", "\ufeff"+strings.ReplaceAll(string(pem), "\n", "\r\n"))
	if _, err := certs.Open(fromWindows, keyFile, logger); err != nil {
		t.Errorf("with a BOM and CRLF: %v", err)
	}
	for _, bad := range []string{testkit.WriteFile(t, "empty.pem", ""), certFile + ".missing", keyFile} {
		if _, err := certs.Open(bad, keyFile, logger); err == nil || !strings.Contains(err.Error(), bad) {
			t.Errorf("Open(%s) = %v, want an error that names the file", bad, err)
		}
	}
}
