name: Dependencies

on:
  pull_request:
    paths: ["**/Cargo.toml", Cargo.lock, deny.toml]
  schedule:
    - cron: "17 4 * * 1"

permissions:
  contents: read

jobs:
  deny:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: EmbarkStudios/cargo-deny-action@v2
