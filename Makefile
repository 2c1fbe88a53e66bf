.DEFAULT_GOAL := help
.PHONY: help build image demo test lint generate dist clean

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

lint: ## Run gofmt, go vet, golangci-lint and shellcheck
	@scripts/lint

generate: ## Write the generated files again: CRDs, the chart, the kustomize base, docs/commands.md
	CGO_ENABLED=0 GOFLAGS=-trimpath go generate ./...
	page=$$(scripts/command-reference) && printf '%s\n' "$$page" >docs/commands.md

dist: ## Build the release archives and checksums into dist/
	@scripts/dist

clean: ## Remove bin/ and dist/
	rm -rf bin dist
