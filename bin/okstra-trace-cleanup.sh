#!/bin/sh
# `okstra trace-cleanup`. With --reap it is a SessionEnd hook, which also fires inside workers.
case " $* " in *" --reap "*) [ -n "$OKSTRA_WORKER_ID" ] && exit 0 ;; esac
self=$(command -p readlink -f -- "$0")
exec "${self%/*}/okstra-python.sh" okstra trace-cleanup "$@"
