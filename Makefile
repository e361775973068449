# Tests, benchmarks and examples that need libraries of their own are nested modules.
MODULES := $(sort $(dir $(shell find . -name go.mod -not -path '*/node_modules/*')))
PACKAGES := ./...
each = for module in $(MODULES); do (cd $$module && $(1)) || exit 1; done
# In one workspace the linter analyses what the modules share once, and not for each.
WORKSPACE := $(CURDIR)/bin/lint.work

# The TypeScript client's tools generate its types, and lint openapi.yaml and all JavaScript.
NODE_TOOLS := clients/typescript/node_modules/.package-lock.json
npm = cd clients/typescript && REDOCLY_SUPPRESS_UPDATE_NOTICE=true npm

.PHONY: dist run test crashes kills soak lint generate record bench

run: ## Start the server. ARGS takes its flags.
	go run ./cmd/penstock serve $(ARGS)

# The test cache sees neither the programs that a test builds nor files outside its module.
test: ## Run the tests. Those that need a missing program are skipped.
	$(call each,go test -count 1 -timeout 30m $(TESTFLAGS) $(PACKAGES))

crashes: ## Check histories through 1,000 kills; see docs/guarantees.md. ARGS may give -crashes and -seed.
	go test -C internal/test/thirdparty ./linearizability -v -count 1 -timeout 0 -run Linearizable -crashes 1000 -ballast 1048576 $(ARGS)

kills: ## Check payments through 1,000 kills of examples/payments; see docs/guarantees.md. ARGS may give -kills and -seed.
	go test ./internal/test/exactlyonce -v -count 1 -timeout 0 -run EachKey -kills 1000 $(ARGS)

soak: ## Run mixed traffic for 20 minutes and fail on growth. ARGS may give a longer -duration.
	go test ./internal/test/soak -v -count 1 -timeout 0 -run TestSoak -duration 20m $(ARGS)

lint: $(NODE_TOOLS) ## Needs golangci-lint, npm, the .NET SDK, flake8, and mypy with Starlette.
	$(npm) run --silent lint:openapi
	clients/typescript/node_modules/.bin/oxlint --deny-warnings
	flake8 $(shell git ls-files '*.py')
	mypy --strict --cache-dir bin/mypy-cache examples/python/*.py
	mkdir -p bin && rm -f $(WORKSPACE) && GOWORK=$(WORKSPACE) go work init $(abspath $(MODULES))
	GOWORK=$(WORKSPACE) golangci-lint run $(addsuffix ...,$(MODULES))
	MSBUILDDISABLENODEREUSE=1 dotnet format clients/dotnet --verify-no-changes
	go mod tidy -diff
	go mod tidy -C internal/test/thirdparty -diff

generate: $(NODE_TOOLS) ## Rewrite the generated code and reference pages. Needs npm.
	go generate ./...
	go run ./cmd/penstock config schema > docs/penstock.schema.json
	$(npm) run --silent generate

record: ## Rewrite the records of exports, routes, flags, commands and config fields; see docs/contributing.md.
	UPDATE_RECORDS=1 go test -count 1 -run 'KeepsToItsRecord|KeepToTheirRecord' ./internal/test/contract ./internal/resp/command ./internal/config ./cmd/penstock
	cd internal/test/contract/openapi && UPDATE_RECORDS=1 go test -count 1 -run KeepsToItsRecord

$(NODE_TOOLS): clients/typescript/package-lock.json
	$(npm) ci --ignore-scripts --no-audit --no-fund

dist: ## Build the archives for every system into dist/. Needs goreleaser.
	goreleaser release --snapshot --clean

bench: ## Measure beside the peers; see docs/performance.md. ARGS takes its flags.
	go build -o bin/ ./cmd/penstock
	cd internal/test/bench && go run . -penstock $(CURDIR)/bin/penstock $(ARGS)
