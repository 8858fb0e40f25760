#!/bin/sh
# Runs one gemini worker: PROMPT_PATH [MODEL] [ROLE].
self=$(command -p readlink -f -- "$0")
exec "${self%/*}/okstra-python.sh" okstra.hosts.wrapper gemini "$@"
