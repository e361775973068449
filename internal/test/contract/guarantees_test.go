package contract

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestGuaranteesNameTestsThatExist(t *testing.T) {
	const root = "../../.."
	read := func(path string) string {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	page := read(filepath.Join(root, "docs", "guarantees.md"))
	named := regexp.MustCompile("`([^`]*?)\\.?((?:Test|Fuzz)[A-Z]\\w*)`").FindAllStringSubmatch(page, -1)
	if len(named) == 0 {
		t.Fatal("the page names no test")
	}
	for _, match := range named {
		dir, name := match[1], match[2]
		files, _ := filepath.Glob(filepath.Join(root, dir, "*_test.go")) // a bad pattern finds none
		if !slices.ContainsFunc(files, func(file string) bool { return strings.Contains(read(file), "\nfunc "+name+"(") }) {
			t.Errorf("the directory %q has no %s", dir, name)
		}
	}
}
