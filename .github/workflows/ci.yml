name: CI

on:
  push:
    branches: [main]
  pull_request:
  # Advisories appear without a commit.
  schedule:
    - cron: '17 5 * * 1'

permissions:
  contents: read

defaults:
  run:
    shell: bash

# A hosted runner is a virtual machine with sudo, which is all the privilege that the lab needs.
jobs:
  ways-out:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup update stable
      - run: sudo apt-get update && sudo apt-get install --yes bubblewrap iproute2 libcap2-bin openssl tmux
      - name: Let the probes make user namespaces, as an agent can elsewhere
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Let the lab's user into the checkout
        run: chmod a+rx .
      - run: 'cargo xtask test ways_out:: ::at_'

  installs:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          # Cargo cannot install from a shallow clone.
          fetch-depth: 0
      - run: rustup update stable
      - run: sudo apt-get update && sudo apt-get install --yes dpkg-dev lintian
      - run: cargo xtask dist --check
      - run: lintian --fail-on error target/dist/*.deb
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: target/dist

  arm64:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup update stable && rustup target add aarch64-unknown-linux-gnu
      - run: sudo apt-get update && sudo apt-get install --yes gcc-aarch64-linux-gnu libc6-dev-arm64-cross
      - run: .ci/arm64

  advisories:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup update stable
      - run: cargo install --locked cargo-deny --version 0.19.0
      - run: cargo deny --locked check advisories

  action:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup update stable
      - id: stray
        uses: ./.github/actions/run
        with:
          run: curl -sS https://example.com/
      - name: The request was denied and recorded
        env:
          DENIED: ${{ steps.stray.outputs.denied }}
          LOG: ${{ steps.stray.outputs.audit-log }}
        run: |
          test "$DENIED" = 1
          enforcer log --denied "$LOG" | grep host_not_allowed
