# Benchmarks against peers and examples with heavy dependencies are modules of their own.
MODULES := $(sort $(dir $(shell find . -name go.mod -not -path '*/node_modules/*')))
each = for module in $(MODULES); do (cd $$module && $(1)) || exit 1; done

.PHONY: run test lint generate bench

run: ## Start the server. ARGS takes its flags.
	go run ./cmd/penstock serve $(ARGS)

test: ## Run the tests. Those that need a missing program are skipped.
	$(call each,go test $(TESTFLAGS) ./...)

lint: ## Needs golangci-lint.
	$(call each,golangci-lint run ./...)
	go mod tidy -diff

generate: ## Rewrite the generated code and reference pages.
	go generate ./...

bench: ## Measure beside the peers; see docs/performance.md. ARGS takes its flags.
	go build -o bin/ ./cmd/penstock
	cd internal/bench && go run . -penstock $(CURDIR)/bin/penstock $(ARGS)
