#!/bin/sh
# Claude Code's SessionStart hook, after a compaction: lists this project's unfinished runs.
self=$(command -p readlink -f -- "$0")
"${self%/*}/okstra-python.sh" okstra.hosts.reminder
exit 0
