#!/bin/sh
# Runs a module with the Python that okstra is installed in. For the scripts beside this one.
self=$(command -p readlink -f -- "$0")
bin=${self%/*}

# The installer names that Python in okstra's first line, unless its path is long or has a space.
read -r first_line < "$bin/okstra"
named=${first_line#??}

for python in "${named%% *}" "$bin/python3" "$bin/../.venv/bin/python3"; do
    case ${python##*/} in
        # -E and -P keep a project's json.py or okstra.py out.
        python* | pypy*) [ -x "$python" ] && exec "$python" -E -P -X utf8 -m "$@" ;;
    esac
done
echo "okstra: no Python was found for $bin/okstra; install okstra again" >&2
exit 127
