# Benchmarks against peers and examples with heavy dependencies are modules of their own.
MODULES := $(sort $(dir $(shell find . -name go.mod -not -path '*/node_modules/*')))
each = for module in $(MODULES); do (cd $$module && $(1)) || exit 1; done

.PHONY: run test crashes soak lint generate bench

run: ## Start the server. ARGS takes its flags.
	go run ./cmd/penstock serve $(ARGS)

test: ## Run the tests. Those that need a missing program are skipped.
	$(call each,go test $(TESTFLAGS) ./...)

crashes: ## Check histories through 1,000 kills; see docs/guarantees.md. ARGS may give -crashes and -seed.
	go test ./internal/history -v -count 1 -timeout 0 -run Linearizable -crashes 1000 -ballast 1048576 $(ARGS)

soak: ## Run mixed traffic for 20 minutes and fail on growth. ARGS may give a longer -duration.
	go test ./internal/soak -v -count 1 -timeout 0 -run TestSoak -duration 20m $(ARGS)

lint: ## Needs golangci-lint.
	$(call each,golangci-lint run ./...)
	go mod tidy -diff

generate: ## Rewrite the generated code and reference pages.
	go generate ./...

bench: ## Measure beside the peers; see docs/performance.md. ARGS takes its flags.
	go build -o bin/ ./cmd/penstock
	cd internal/bench && go run . -penstock $(CURDIR)/bin/penstock $(ARGS)
