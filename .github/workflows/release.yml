name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  draft:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version: "1.27"
          check-latest: true
      - uses: goreleaser/goreleaser-action@v6
        with:
          version: v2.11.2
          args: release --clean
        env:
          GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}
      # The release is still a draft. Publish it only if this passes.
      - run: go test -tags nobadger,nomysql,nopgx ./e2e -run 'TestRelease|TestExample'
        env:
          POSTERN_BINARY: ${{ github.workspace }}/dist/postern_linux_amd64_v1/caddy
          POSTERN_RELEASE: ${{ github.ref_name }}
