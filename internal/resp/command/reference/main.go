// Reference rewrites the generated part of the command reference: all that
// follows the marker line in the file it is given.
package main

import (
	"log"
	"os"

	"github.com/penstock-gateway/penstock/internal/resp/command"
	"github.com/penstock-gateway/penstock/internal/resp/command/redis"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: reference FILE")
	}
	page, err := os.ReadFile(os.Args[1])
	if err == nil {
		page, err = command.NewTable(redis.Families()).Reference(page)
	}
	if err == nil {
		err = os.WriteFile(os.Args[1], page, 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}
