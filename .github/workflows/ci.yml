name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-15, ubuntu-24.04] # macos-15 runs on Apple Silicon
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - run: scripts/test
      - name: Benchmark
        run: scripts/run bench --model HuggingFaceTB/SmolLM2-135M-Instruct >> "$GITHUB_STEP_SUMMARY"

  release:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: test
    strategy:
      max-parallel: 1 # the first makes the release
      matrix:
        include: # the target chooses the wheels, and so the oldest macOS that the app runs on
          - { os: macos-15, target: "14.0" }
          - { os: macos-15, target: "15.0" }
          - { os: macos-26, target: "26.0" }
    runs-on: ${{ matrix.os }}
    env:
      MACOSX_DEPLOYMENT_TARGET: ${{ matrix.target }}
      UV_MANAGED_PYTHON: "1" # the runner's own Python may need the runner's macOS
    timeout-minutes: 45
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - run: scripts/bundle
      - name: Attach the disk image
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh release view "$GITHUB_REF_NAME" || gh release create "$GITHUB_REF_NAME" --generate-notes
          gh release upload "$GITHUB_REF_NAME" dist/*.dmg --clobber
