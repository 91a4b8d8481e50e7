version: "2"
run:
  build-tags: [e2e, study]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, misspell, nolintlint, unconvert, unparam, usestdlibvars]
  settings:
    misspell:
      ignore-rules: [cancelled]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/loadtest/loadtest]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
