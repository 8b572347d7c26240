name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  binary:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@stable
      - name: Let the tests make network namespaces
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
      - run: cargo build --locked --release --package turnlock-cli
      - name: Make a draft release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          archive="turnlock-$GITHUB_REF_NAME-x86_64-linux-gnu.tar.gz"
          tar -czf "$archive" README.md LICENSE-MIT LICENSE-APACHE -C target/release turnlock
          sha256sum "$archive" > "$archive.sha256"
          gh release create "$GITHUB_REF_NAME" --draft --notes-file CHANGELOG.md "$archive" "$archive.sha256"
