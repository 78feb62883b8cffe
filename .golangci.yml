version: "2"
run:
  build-tags: [vm, soak, dist]
linters:
  default: standard
  enable: [depguard, errorlint, gocritic, misspell, nolintlint, revive, unconvert, unparam]
  settings:
    misspell:
      ignore-rules: [cancelled]
    depguard:
      # Imports point one way: cmd, fs, fs/record and fs/view, madstack/fabric,
      # madstack/query, madstack, the providers, verbs/topology, verbs, verbs/mad.
      rules:
        fs:
          files: ["**/fs/**", "!$test"]
          deny: [{pkg: madfs/cmd}, {pkg: madfs/tests}]
        formats:
          files: ["**/fs/record/**", "**/fs/view/**", "!$test"]
          deny: [{pkg: madfs/fs$}, {pkg: github.com/hanwen/go-fuse}]
        madstack:
          files: ["**/madstack/**", "!$test"]
          deny: [{pkg: madfs/cmd}, {pkg: madfs/fs}, {pkg: madfs/tests}]
        query:
          files: ["**/madstack/query/**", "!$test"]
          deny: [{pkg: madfs/madstack/fabric}]
        core:
          files: ["**/madstack/*.go", "!$test"]
          deny: [{pkg: madfs/madstack/}]
        verbs:
          files: ["**/verbs/**", "!$test"]
          deny: [{pkg: madfs/cmd}, {pkg: madfs/fs}, {pkg: madfs/madstack}, {pkg: madfs/tests}]
        below-providers:
          files: ["**/verbs/*.go", "**/verbs/topology/**", "!$test"]
          deny: [{pkg: madfs/verbs/umad}, {pkg: madfs/verbs/ibsim}, {pkg: madfs/verbs/sim}]
        interfaces:
          files: ["**/verbs/*.go", "!$test"]
          deny: [{pkg: madfs/verbs/topology}]
        wire:
          files: ["**/verbs/mad/**", "!$test"]
          deny: [{pkg: madfs/}]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
