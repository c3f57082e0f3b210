name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: Lints, licences and tests
    runs-on: ubuntu-latest
    timeout-minutes: 90
    # The tests fetch HAProxy and etcd with Debian's apt, and make network namespaces.
    container:
      image: rust:1.95-bookworm
      options: --privileged
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - uses: Swatinem/rust-cache@v2
      - run: .ci/run

  images:
    name: Images, and the chart on kind
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - uses: Swatinem/rust-cache@v2
      - run: cargo xtask build-images --engine docker --base official
      - uses: actions/upload-artifact@v4
        with:
          name: images
          path: target/images/*.tar
      - uses: helm/kind-action@v1
        with:
          cluster_name: kind
      - run: for archive in target/images/*.tar; do kind load image-archive "$archive"; done
      - run: cargo xtask e2e --kubeconfig "$HOME/.kube/config"
