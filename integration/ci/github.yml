# A job for each device in mobile.kdl. Set the variable HANDHELD_GIT to the URL that handheld is installed from.
name: handheld
on: [push, pull_request]
permissions:
  contents: read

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
          path: .handheld-tool
          key: handheld-tool-${{ github.run_id }}
          restore-keys: handheld-tool-
      - run: cargo install --locked --root .handheld-tool --git "${HANDHELD_GIT:?}" handheld
        env:
          HANDHELD_GIT: ${{ vars.HANDHELD_GIT }}
      - id: plan
        run: |
          matrix=$(.handheld-tool/bin/handheld matrix --format github)
          echo "matrix=$matrix" >> "$GITHUB_OUTPUT"
      - run: cp .handheld-tool/bin/handheld /tmp
      - uses: actions/upload-artifact@v4
        with: { name: handheld, path: /tmp/handheld }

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
      - uses: actions/cache@v4
        with:
          path: /tmp/handheld-cache
          key: ${{ matrix.cache-key }}-${{ github.sha }}
          restore-keys: ${{ matrix.cache-key }}-
      - run: |
          chmod +x /usr/local/bin/handheld
          handheld build ${{ matrix.args }} --install-missing --report "reports/${{ matrix.name }}.json"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: job-${{ matrix.name }}
          path: reports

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
        with: { name: report, path: all }
      - name: A job that left no report has failed too
        run: test "${{ needs.build.result }}" = success
