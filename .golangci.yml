version: "2"

run:
  # Tests that need outside programs, and benchmarks, are behind these tags.
  build-tags: [system, soak, bench]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    depguard:
      rules:
        # These stay quick to test, and affordable under the race detector.
        light-packages:
          files:
            - "**/internal/supervisor/*.go"
            - "**/internal/election/*.go"
            - "**/internal/pki/*.go"
            - "**/pkg/config/*.go"
            - "**/pkg/component/*.go"
          deny:
            - pkg: k8s.io/kubernetes
              desc: this package must not depend on Kubernetes' own code
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      # Receiving only to wait for a goroutine, whose error is reported elsewhere.
      - linters: [errcheck]
        source: '^\s*(case |if )?<-'

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
