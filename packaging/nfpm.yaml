# scripts/dist sets the variables, and runs nfpm in the folder that becomes the archive.
name: ${PACKAGE}
arch: ${PACKAGE_ARCH}
version: ${PACKAGE_VERSION}
version_schema: none
section: net
priority: optional
maintainer: The edgespool authors
homepage: https://github.com/edgespool/edgespool
license: Apache-2.0
description: |-
  Store-and-forward agent for device messages
  Takes messages from MQTT and other inputs, puts each on disk before
  acknowledging it, and delivers the records to time-series databases
  whenever the link allows.
conflicts: ["${OTHER_PACKAGE}"]
overrides:
  deb:
    replaces: ["${OTHER_PACKAGE}"]
    recommends: [ca-certificates]
rpm:
  buildhost: edgespool
umask: 0o022
contents:
  - {src: edgespool, dst: /usr/bin/edgespool}
  - {src: ../../../packaging/service/edgespool.service, dst: /usr/lib/systemd/system/edgespool.service}
  - {src: ../edgespool.1.gz, dst: /usr/share/man/man1/edgespool.1.gz}
  - {src: completions/edgespool.bash, dst: /usr/share/bash-completion/completions/edgespool}
  - {src: completions/edgespool.fish, dst: /usr/share/fish/vendor_completions.d/edgespool.fish}
  - {src: completions/_edgespool, dst: /usr/share/zsh/vendor-completions/_edgespool, packager: deb}
  - {src: completions/_edgespool, dst: /usr/share/zsh/site-functions/_edgespool, packager: rpm}
  - {src: configs, dst: /usr/share/edgespool/configs, type: tree}
  - {src: docs, dst: /usr/share/doc/edgespool/docs, type: tree}
  # The rest of what the manual links to.
  - {src: "*.md", dst: /usr/share/doc/edgespool/}
  - {src: agent, dst: /usr/share/doc/edgespool/agent, type: tree}
  - {src: spool, dst: /usr/share/doc/edgespool/spool, type: tree}
  - {src: ../../edgespool/configs, dst: /usr/share/doc/edgespool/configs, type: symlink}
  - {src: copyright, dst: /usr/share/doc/edgespool/LICENSE, type: symlink}
  - {src: LICENSE, dst: /usr/share/doc/edgespool/copyright}
  - {src: THIRD-PARTY-LICENSES, dst: /usr/share/doc/edgespool/THIRD-PARTY-LICENSES}
scripts:
  postinstall: ../../../packaging/scripts/postinstall.sh
  preremove: ../../../packaging/scripts/preremove.sh
  postremove: ../../../packaging/scripts/postremove.sh
