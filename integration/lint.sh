#!/usr/bin/env bash
# Runs the formatter's check, the linters and the type checker. integration/test.sh installs them.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo fmt --check
cargo clippy --locked --all-targets -- -D warnings
cargo clippy --locked --no-default-features -- -D warnings

integration/node_modules/.bin/eslint --config integration/eslint.config.mjs src toolchains integration/{benches,helpers,*.mjs}
integration/node_modules/.bin/tsc --project integration
shellcheck --external-sources .ci/run integration/{.,android,ci,release}/*.sh plugins/*/*.sh

lint_c=(cppcheck --quiet --error-exitcode=1 '--enable=warning,style,portability' --inline-suppr)
em_js='-DEM_JS(type,name,parameters,...)=type name parameters;'
"${lint_c[@]}" "$em_js" integration/example integration/benches plugins
# These programs lose memory on purpose.
"${lint_c[@]}" --suppress=memleak --suppress=memleakOnRealloc integration/{programs,android}
# It misreads a call through a statement expression, and the watchers' structures are layouts that others read.
"${lint_c[@]}" --suppress=constStatement --suppress=unusedStructMember -DKEEPS_LEDGER "$em_js" src
