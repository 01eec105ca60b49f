version: "2"

run:
  tests: true
  build-tags: [nobadger, nomysql, nopgx]
  relative-path-mode: gomod

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/caddy-postern/postern]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - makezero
    - misspell
    - nilerr
    - nilnesserr
    - noctx
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
    - usetesting
    - wastedassign

  exclusions:
    rules:
      # Closing an HTTP body cannot lose data.
      - linters: [errcheck]
        source: '\.Body\.Close\(\)'
      # A bare deferred Close is for what was only read; a writer checks its own.
      - linters: [errcheck]
        source: '^\s*defer [\w.]+\.Close\(\)'

  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    nolintlint:
      require-explanation: true
      require-specific: true

    # The compiler forbids import cycles. These rules keep the boundaries in docs/architecture.md.
    depguard:
      rules:
        only-the-glue-imports-caddy:
          files: [$all, "!${base-path}/*.go", "!${base-path}/{cmd,caddy,internal/cli}/**"]
          deny: [{ pkg: github.com/caddyserver/ }, { pkg: github.com/caddy-postern/postern/caddy }]
        libraries-import-no-runtime:
          files: ["${base-path}/{verifier,dedupe,internal/event}/**", "!$test"]
          deny:
            - pkg: github.com/caddy-postern/postern/internal/store
            - pkg: github.com/caddy-postern/postern/internal/endpoint
        stores-import-no-runtime:
          files: ["${base-path}/internal/store/**", "!$test"]
          deny:
            - pkg: github.com/caddy-postern/postern/internal/endpoint
            - pkg: github.com/caddy-postern/postern/internal/sink
        runtime-imports-no-operator:
          files: ["${base-path}/internal/{engine,alert,catchup,intake,delivery}/**"]
          deny: [{ pkg: github.com/caddy-postern/postern/internal/operate }]
        intake-does-not-deliver:
          files: ["${base-path}/internal/intake/**"]
          deny: [{ pkg: github.com/caddy-postern/postern/internal/delivery }]
        only-the-glue-picks-a-backend:
          files: ["${base-path}/internal/**", "!${base-path}/internal/store/{embedded,postgres}/**", "!$test"]
          deny:
            - pkg: github.com/caddy-postern/postern/internal/store/embedded
            - pkg: github.com/caddy-postern/postern/internal/store/postgres
        drivers-stay-in-their-backends:
          files: [$all, "!${base-path}/{e2e,bench,internal/testing,internal/store/embedded,internal/store/postgres}/**"]
          deny: [{ pkg: github.com/dgraph-io/ }, { pkg: github.com/jackc/ }]
        test-support-stays-in-tests:
          files: ["!$test", "!${base-path}/{e2e,bench,internal/testing}/**"]
          deny:
            - pkg: github.com/caddy-postern/postern/internal/testing
            - pkg: github.com/caddy-postern/postern/internal/store/storetest
            - { pkg: github.com/stripe/stripe-go, desc: the SDK is the independent check on our signatures }
