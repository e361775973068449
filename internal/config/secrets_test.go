package config

import (
	"strings"
	"testing"
)

func TestAPastedSecretIsNotShown(t *testing.T) {
	for _, field := range []string{"secret_env", "secret_file"} {
		for value, shown := range map[string]bool{
			"af8e7d6c5b4a39281706f5e4d3c2b1a0":     false,
			"psk_ABCDEFGHIJKLMNOPQRSTUVWXYZ":       false,
			"PENSTOCK_TEST_UNSET_WITH_A_LONG_NAME": true,
		} {
			_, err := parse("f.yaml", "access_keys: [{name: a, "+field+": "+value+"}]")
			if err == nil || !strings.Contains(err.Error(), field) || strings.Contains(err.Error(), value) != shown {
				t.Errorf("%s: %s: got %v", field, value, err)
			}
		}
	}
}

func TestAMistypedURLIsNotShown(t *testing.T) {
	for _, file := range []string{"webhook: {url: 'hooks.example/hunter2', secret_env: A}", "jwt: {jwks_url: 'htps://u:hunter2@id.example'}"} {
		_, err := parse("f.yaml", file)
		if err == nil || !strings.Contains(err.Error(), "url: is not an http") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", file, err)
		}
	}
}
