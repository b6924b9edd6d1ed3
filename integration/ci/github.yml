# A job for each device in mobile.kdl. Set the variable HANDHELD_GIT to the URL that handheld is installed from.
name: handheld
on: [push, pull_request]
permissions:
  contents: read
env:
  # Pull requests from forks may get no variables. For those, write the URL here.
  HANDHELD_GIT: ${{ vars.HANDHELD_GIT }}

jobs:
  plan:
    runs-on: ubuntu-latest
    container: rust:1.95-bookworm
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: /tmp/handheld-tool
          key: handheld-tool-${{ github.run_id }}
          restore-keys: handheld-tool-
      - run: cd / && cargo install --locked --root /tmp/handheld-tool --git "${HANDHELD_GIT:?}" handheld
      - id: plan
        run: |
          matrix=$(/tmp/handheld-tool/bin/handheld matrix --format github)
          echo "matrix=$matrix" >> "$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v4
        with: { name: handheld, path: /tmp/handheld-tool/bin/handheld, overwrite: true }

  build:
    name: ${{ matrix.name }}
    needs: plan
    runs-on: ubuntu-latest
    container: rust:1.95-bookworm
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    env:
      HANDHELD_CACHE_DIR: /tmp/handheld-cache
      HANDHELD_CACHE_SIZE: 2GiB
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: { name: handheld, path: /usr/local/bin }
      - id: cache
        uses: actions/cache/restore@v4
        with:
          path: /tmp/handheld-cache
          key: ${{ matrix.cache-key }}-${{ github.sha }}
          restore-keys: ${{ matrix.cache-key }}-
      # A pull request is held to `budget increase` over the last report of the branch that it is for.
      - uses: actions/cache/restore@v4
        if: github.event_name == 'pull_request'
        with:
          path: /tmp/baseline.json
          key: baseline-${{ matrix.name }}/${{ github.event.pull_request.base.sha }}
          restore-keys: baseline-${{ matrix.name }}/
      - run: |
          chmod +x /usr/local/bin/handheld
          if [ -f /tmp/baseline.json ]; then set -- --baseline /tmp/baseline.json; fi
          handheld build ${{ matrix.args }} "$@" --install-missing --report "reports/${{ matrix.name }}.json"
          cp "reports/${{ matrix.name }}.json" /tmp/baseline.json
      - uses: actions/cache/save@v4
        if: github.event_name == 'push'
        with:
          path: /tmp/baseline.json
          key: baseline-${{ matrix.name }}/${{ github.sha }}
      - uses: actions/cache/save@v4
        if: ${{ !cancelled() }}
        with:
          path: /tmp/handheld-cache
          key: ${{ steps.cache.outputs.cache-primary-key }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: job-${{ matrix.name }}
          path: reports
          overwrite: true

  report:
    needs: [plan, build]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ubuntu-latest
    container: rust:1.95-bookworm
    steps:
      - uses: actions/download-artifact@v4
        with: { name: handheld, path: /usr/local/bin }
      - uses: actions/download-artifact@v4
        with: { pattern: job-*, path: reports, merge-multiple: true }
      - run: |
          chmod +x /usr/local/bin/handheld
          handheld report reports/*.json --html all/report.html --report all/report.json
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with: { name: report, path: all, overwrite: true }
      - name: A job that left no report has failed too
        run: test "${{ needs.build.result }}" = success
