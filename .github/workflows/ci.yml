name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    # .ci/run installs Debian's packages; Ubuntu has Chromium only as a snap.
    container:
      image: golang:1.27-bookworm
      # The tests trace system calls, and kill processes that something must then reap.
      options: --init --cap-add SYS_PTRACE --shm-size 1g
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # The checkout belongs to the runner's user, and go build asks git for the version.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
