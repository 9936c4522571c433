# Four shards every night, and one summary. Copy it to .github/workflows/nightly.yml.
# It builds linchpin from the checkout. In your store's repository, build the store there too, and
# install linchpin from wherever you keep it.
name: nightly

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: cargo build --release --locked
      - uses: actions/upload-artifact@v4
        with:
          name: linchpin
          path: target/release/linchpin

  shard:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 350
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: linchpin
      - run: sudo apt-get update && sudo apt-get install --yes etcd-server
      - name: Hunt
        # The merge gives the verdict.
        continue-on-error: true
        # Earlier than the job's limit, so that what was found is still uploaded.
        timeout-minutes: 330
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
        run: |
          chmod +x linchpin
          ./linchpin campaign examples/nightly/campaign.toml --time 4h --jobs 2 --minimize 10m \
            --shard "$SHARD" --seed "${GITHUB_RUN_NUMBER}000000" --out shard
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: shard-${{ matrix.shard }}
          path: shard
          overwrite: true
          retention-days: 3

  merge:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/download-artifact@v4
      - name: Merge
        run: |
          chmod +x linchpin/linchpin
          linchpin/linchpin merge shard-* --out night
      - if: always()
        run: cat night/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: night
          path: night
          overwrite: true
