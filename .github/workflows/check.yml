name: Check

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - name: Allow user namespaces, which the sandbox needs
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  macos:
    runs-on: macos-15
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: npm ci
      - run: .ci/macos

  package:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: |
          npm ci
          mkdir packed
          npm pack --pack-destination packed
          cp test/support/portable-check.js packed/check.mjs
      - uses: actions/upload-artifact@v4
        with:
          name: packed
          path: packed

  windows:
    needs: package
    runs-on: windows-2022
    timeout-minutes: 30
    steps:
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - uses: actions/download-artifact@v4
        with:
          name: packed
      - name: Install the package, and use the SDK, MCP and the gateway
        shell: bash
        run: |
          echo '{}' > package.json
          npm install ./sluicefs-*.tgz
          node check.mjs
