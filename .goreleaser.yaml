version: 2
project_name: loadtest

before:
  hooks: [release/prepare]

# The Go tool stamps the tag or the commit into each binary, as it does in any other build.
builds:
  - &build
    id: loadtest
    main: ./cmd/loadtest
    binary: loadtest
    env: [CGO_ENABLED=0]
    flags: [-trimpath, -buildvcs=true]
    ldflags: [-s -w]
    mod_timestamp: "{{ .CommitTimestamp }}"
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
  - <<: *build
    id: loadtest-gguf
    main: ./cmd/loadtest-gguf
    binary: loadtest-gguf
    goos: [linux, darwin]

archives:
  - name_template: "loadtest_{{ .Os }}_{{ .Arch }}"
    wrap_in_directory: true
    allow_different_binary_count: true
    format_overrides:
      - {goos: windows, formats: [zip]}
    files:
      - LICENSE
      - README.md
      - docs
      - deploy
      - {src: release/out/THIRD-PARTY-LICENSES, strip_parent: true}
      - {src: release/out/completions/*, dst: completions, strip_parent: true}

checksum:
  name_template: checksums.txt
