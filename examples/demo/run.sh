#!/bin/sh
# The demo, for the okstra on the PATH. It needs no account or network, and keeps to build/demo.
set -eu
here=$(CDPATH='' cd "$(dirname "$0")" && pwd)
sh "$here/setup.sh"
. "$here/../../build/demo/activate"

export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
unset $(git rev-parse --local-env-vars)
# Inside tmux or cmux, okstra would open a pane for each worker.
unset TMUX TMUX_PANE CMUX_TUI_SOCKET CMUX_MUX_SOCKET

step() {
  printf '\n\n# %s\n$ %s\n' "$1" "$2"
  eval "$2"
}

cat <<'END'
No model takes part in this demo. The three agents, script-a, script-b and script-c, are one small
script (examples/demo/stand_in.py), whose findings, votes and edits were written in advance.
The rest is okstra's real work: it checks the citations, counts the votes, makes the worktree, runs
the tests with and without the fix, and applies it.
END

step "1. Review the uncommitted work, which is the new file shop/coupons.py." \
  'okstra review'
step "2. Read one finding in full." \
  'okstra show F-001'
step "3. Dismiss a finding that you disagree with." \
  'okstra dismiss F-003 --reason "The form sends codes in upper case"'
step "4. Have the others fixed on a branch, with a test for each." \
  'okstra fix F-001 F-002 --check "python3 -m unittest"'
step "5. Look at the fix. Your files have not changed yet." \
  'okstra diff'
step "6. Put it into your checkout." \
  'okstra apply'
step "7. Review what has changed since. This exits 1 if any finding is still open." \
  'okstra review --since-last --fail-on low'

printf '\n\nThe project and its reports are in build/demo/shop. Read on in docs/guides/review-and-fix.md.\n'
