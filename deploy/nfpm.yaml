# The Debian package, as `make dist` builds it from the files that it has staged.
# The package does not own the data directory, so removing or purging it keeps the data.
name: master
arch: ${ARCH}
version: ${VERSION}
section: admin
maintainer: The master authors
description: A whole Kubernetes control plane in one process
homepage: https://github.com/master/master
# The CA roots verify OIDC issuers and webhooks, and the scripts call deb-systemd-helper.
depends: [ca-certificates, init-system-helpers (>= 1.54)]
recommends: [systemd-sysv]
scripts:
  postinstall: deploy/maintainer-script.sh
  preremove: deploy/maintainer-script.sh
  postremove: deploy/maintainer-script.sh
contents:
- {src: master, dst: /usr/bin/master}
- {src: master.service, dst: /usr/lib/systemd/system/master.service}
- {src: master.yaml, dst: /etc/master/master.yaml, type: config|noreplace}
- {src: master.schema.json, dst: /usr/share/master/master.schema.json}
- {src: README.md, dst: /usr/share/doc/master/README.md}
- {src: docs, dst: /usr/share/doc/master/docs, type: tree}
- {src: deploy, dst: /usr/share/doc/master/deploy, type: tree}
- {src: examples, dst: /usr/share/doc/master/examples, type: tree}
- {src: completions/master.bash, dst: /usr/share/bash-completion/completions/master}
- {src: completions/master.zsh, dst: /usr/share/zsh/vendor-completions/_master}
- {src: completions/master.fish, dst: /usr/share/fish/vendor_completions.d/master.fish}
