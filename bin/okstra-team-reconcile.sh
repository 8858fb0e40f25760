#!/bin/sh
# Marks Claude Code's teammates whose panes are dead as inactive. As a hook: --session-end.
self=$(command -p readlink -f -- "$0")
exec "${self%/*}/okstra-python.sh" okstra.hosts.teams "$@"
