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
        # Imports point one way: cli, process, wiring, the components, the rest.
        below-wiring:
          files:
            - "**/internal/**/*.go"
            - "**/pkg/**/*.go"
            - "!**/internal/cli/**"
            - "!**/internal/process/**"
            - "!**/internal/migration/split/**"
            - "!**/pkg/start/**"
          deny:
            - pkg: github.com/master/master/internal/cli
              desc: only pkg/start may import the command line
            - pkg: github.com/master/master/internal/process
              desc: the process imports this package, and not the reverse
            - pkg: github.com/master/master/internal/wiring
              desc: wiring imports this package, and not the reverse
        separate-components:
          list-mode: lax
          files:
            - "**/internal/components/**/*.go"
            - "**/pkg/scheduler/*.go"
            - "**/pkg/controllers/*.go"
            - "!$test"
          allow:
            - github.com/master/master/internal/components/builtin
            - github.com/master/master/internal/components/rebalancer/policy
            - github.com/master/master/pkg/scheduler/prebind
          deny:
            - pkg: github.com/master/master/internal/components/
              desc: components do not import each other
            - pkg: github.com/master/master/pkg/scheduler$
              desc: components do not import each other
            - pkg: github.com/master/master/pkg/controllers
              desc: components do not import each other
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
