// Package goredis tests go-redis, redis_rate and redsync against Penstock. It is
// a module of its own, to keep them out of Penstock's, and so starts the server
// without package testkit.
package goredis

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

const (
	secret = "stock-clients-secret"
	config = "access_keys: [{name: stock, secret_env: STOCK_SECRET, role: app, namespace: stock, scripts: true}]\n"
)

func TestMain(m *testing.M) {
	if os.Getenv("REDIS_URL") != "" {
		m.Run()
	} else if err := withServer(func() { m.Run() }); err != nil {
		log.Fatal(err)
	}
}

// withServer calls run with REDIS_URL pointing at a new server.
func withServer(run func()) error {
	dir, err := os.MkdirTemp("", "goredis")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary, err := build(dir)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, "penstock.yaml"), []byte(config), 0o600); err != nil {
		return err
	}
	server := exec.Command(binary, "serve", "--resp", "127.0.0.1:0", "--http", "127.0.0.1:0", "--config", "penstock.yaml")
	server.Dir, server.Env = dir, []string{"STOCK_SECRET=" + secret}
	logs, err := server.StderrPipe()
	if err != nil {
		return err
	}
	if err := server.Start(); err != nil {
		return err
	}
	addr, err := awaitReady(logs)
	if err == nil {
		os.Setenv("REDIS_URL", "redis://:"+secret+"@"+addr+"/1")
		run()
	}
	_ = server.Process.Kill()
	_ = server.Wait() // reports the kill
	return err
}

func build(dir string) (string, error) {
	if binary := os.Getenv("PENSTOCK_TEST_BINARY"); binary != "" {
		return binary, nil
	}
	binary := filepath.Join(dir, "penstock")
	if out, err := exec.Command("go", "build", "-C", "../../../..", "-o", binary, "./cmd/penstock").CombinedOutput(); err != nil {
		return "", fmt.Errorf("building penstock: %w\n%s", err, out)
	}
	return binary, nil
}

func awaitReady(logs io.Reader) (addr string, err error) {
	ready := regexp.MustCompile(`msg=ready resp=(\S+)`)
	var seen string
	for lines := bufio.NewScanner(logs); lines.Scan(); seen += lines.Text() + "\n" {
		if match := ready.FindStringSubmatch(lines.Text()); match != nil {
			return match[1], nil
		}
	}
	return "", errors.New("the server did not start:\n" + seen)
}
