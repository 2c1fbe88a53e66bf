.DEFAULT_GOAL := help
.PHONY: help build image demo test bench corpus lint generate dist release clean

help: ## List the tasks
	@awk -F':.*## ' '/^[a-z-]+:.*## / {printf "  make %-10s %s\n", $$1, $$2}' Makefile

build: ## Build podplumb and netsetup into bin/
	CGO_ENABLED=0 go build -trimpath -o bin/ ./cmd/...

image: ## Build the image into dist/podplumb.tar; IMAGE=REF names it
	@scripts/image

demo: ## Show podplumb at work on a throwaway cluster (needs root)
	@tests/demo/run

test: ## Run all tests, or those named: ONLY="unit kernel vm cluster oldest demo release"
	@scripts/test $(ONLY)

bench: ## Measure podplumb beside its peers; ROWS=Mutate picks some (needs root)
	@scripts/bench '$(ROWS)'

corpus: ## Try other people's manifests, offline and with dry runs on a throwaway cluster: CORPUS=DIR (needs root)
	@test -d "$(CORPUS)" || { echo "make corpus: give a directory of manifests as CORPUS=DIR" >&2; exit 2; }
	PODPLUMB_CORPUS="$(abspath $(CORPUS))" CGO_ENABLED=0 go test -trimpath -count=1 -v -tags 'cluster corpus' -run Corpus ./cmd/podplumb ./tests/e2e

lint: ## Run gofmt, go vet, golangci-lint, shellcheck and actionlint
	@scripts/lint

generate: ## Write the generated files again: CRDs, the chart, the kustomize base, docs/commands.md
	. scripts/lib/go.sh && go generate ./...
	page=$$(scripts/command-reference) && printf '%s\n' "$$page" >docs/commands.md

dist: ## Build the release archives and checksums into dist/
	@scripts/dist

release: ## Build the archives, the image for amd64 and arm64, the chart and SBOMs into dist/release
	@scripts/release

clean: ## Remove bin/ and dist/
	rm -rf bin dist
