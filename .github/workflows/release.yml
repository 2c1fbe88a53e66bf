name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write # for the draft

jobs:
  release:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
          cache: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: sudo env "PATH=$PATH" make release BUILDER=buildah VERSION="$GITHUB_REF_NAME"
      - run: sudo env "PATH=$PATH" tests/released
      - name: Make a draft for a maintainer to publish
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes-file CHANGELOG.md dist/release/*
        env:
          GH_TOKEN: ${{ github.token }}
