name: Long runs

on:
  schedule:
    - cron: "43 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  simulation:
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@stable
      - run: cargo test --release --package turnlock-protocol --lib sim
        env:
          TURNLOCK_SIM_SEEDS: "112000"
      - run: cargo test --release --package turnlock-core --lib
        env:
          TURNLOCK_SIM_SEEDS: "125000"
      - run: cargo test --release --package turnlock-peer --lib damaged
        env:
          TURNLOCK_FUZZ_ROUNDS: "20000000"

  chaos:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@stable
      - name: Let the tests make network namespaces
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: cargo xtask test --install
      - run: cargo xtask chaos --minutes 30
      - run: cargo xtask load --lease 30s
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: timelines
          path: target/chaos
