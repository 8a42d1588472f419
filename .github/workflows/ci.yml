# Each job is one of .ci/run's, on a machine of its own.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    name: ${{ matrix.job }}
    runs-on: ubuntu-24.04
    # The scripts are kept working on Debian 12, whose own PostgreSQL is 15.
    container:
      image: debian:12
      options: --init --shm-size=2g
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        job: [postgresql-15, postgresql-16, postgresql-17, postgresql-18, lint, guests, packages,
              cpus, libraries, versions, fuzz]
    steps:
      - name: Install what the checkout needs
        run: apt-get update && apt-get install -y --no-install-recommends bzip2 ca-certificates git
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: |
          git config --global --add safe.directory '*'
          bash .ci/run ${{ matrix.job }}
