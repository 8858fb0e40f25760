#!/bin/sh
# The demo. It needs no account, and writes only under build/demo.
set -eu
checkout=$(cd "$(dirname "$0")/.." && pwd)
demo=$checkout/build/demo
export PATH="$checkout/bin:$PATH" OKSTRA_HOME="$demo/home"

rm -rf "$demo"
mkdir -p "$demo"
cp -R "$checkout/examples/shop" "$demo"
cp "$checkout/examples/jobs.toml" "$demo/shop"
cd "$demo/shop"
mkdir .okstra

show() {
  printf '\n$'
  for word; do
    case $word in *' '*) printf ' "%s"' "$word" ;; *) printf ' %s' "$word" ;; esac
  done
  echo
  "$@"
}

echo "1. Run a batch in the foreground. On a terminal, its table is live."
show okstra dispatch jobs.toml

printf '\n2. Run it in the background as a lead would, tail it, and wait for it.\n'
show okstra dispatch jobs.toml --detach
show okstra status
show okstra logs -f
show okstra wait
show okstra worker-liveness --wait --worker summary \
  --team-state .okstra/tasks/shop/checks/runs/dispatch/state/team-state-dispatch-002.json

printf '\n3. Ask a question. These two workers are analysers and not models, so it costs nothing.\n'
show okstra run "What is wrong with this shop?" --workers ruff,bandit
show okstra validate-run
printf '\nOpen the report: %s\n' "$PWD"/.okstra/tasks/adhoc/runs/error-analysis/reports/*.html
