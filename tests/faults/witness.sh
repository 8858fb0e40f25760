# witness.sh COMMAND...: run a worker's command, and keep a diary that owes nothing to okstra.

note() { echo "$OKSTRA_WORKER_ID $OKSTRA_ATTEMPT $1" >> "$HOME/diary"; }

# Every descendant inherits the lock, so it is free only once the last attempt's whole tree is gone.
exec 9>> "$HOME/$OKSTRA_WORKER_ID.lock"
flock --nonblock --conflict-exit-code 75 9
[ $? = 75 ] && note overlapped
note began

(setsid sleep 300 > /dev/null 2>&1 &)

"$@"
code=$?
note "exited-$code"
exit $code
