#!/bin/sh
# Makes build/demo anew: a small git project with uncommitted work, and three scripted stand-ins for
# agents. To work in it with the okstra on your PATH, run `. build/demo/activate`.
set -eu
here=$(CDPATH='' cd "$(dirname "$0")" && pwd)
demo=$(CDPATH='' cd "$here/../.." && pwd)/build/demo

rm -rf "$demo"
mkdir -p "$demo/home"
cp -R "$here/project" "$demo/shop"
cp "$here/stand_in.py" "$here/answers.toml" "$here/config.json" "$demo/home"

quoted=$(printf %s "$demo" | sed "s/'/'\\\\''/g")
cat > "$demo/activate" <<END
export OKSTRA_HOME='$quoted/home'
cd '$quoted/shop'
END

# Nothing of the user's git set-up, such as hooks or signing, is to take part.
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
unset $(git rev-parse --local-env-vars)
cd "$demo/shop"
git init --quiet --initial-branch main
git config user.name "okstra demo"
git config user.email demo@example.com
git add . ':!shop/coupons.py'
git commit --quiet --message "Add up a cart"
