# turn.sh PLACE...: a job that works for a moment, and keeps a diary that owes nothing to okstra.
# It locks the first free PLACE, and a writer locks its $FOLDER too. With $NESTED it only runs that
# jobs file, to which it lends its place.

note() { echo "$OKSTRA_WORKER_ID $OKSTRA_ATTEMPT $1" >> "$HOME/diary"; }

if [ -n "$NESTED" ]; then
    note began
    until [ -e "$HOME/nest.go" ]; do sleep 0.01; done
    NESTED= okstra dispatch "$NESTED" --summary
    exit
fi

# Every descendant inherits the locks, so they are free only once the whole tree is gone.
problem=${1:+exceeded}
for place; do
    exec 9>> "$HOME/$place.place"
    flock --nonblock 9 && problem= && break
done
[ -n "$problem" ] && note exceeded
if [ -n "$FOLDER" ]; then
    # A writer in a folder below the top one shares the top one with its neighbours.
    exec 8>> "$HOME/top.folder" 7>> "$HOME/$FOLDER.own"
    [ "$FOLDER" = top ] && mode=--exclusive || mode=--shared
    { flock --nonblock $mode 8 && flock --nonblock 7; } || note collided
fi
note began
(setsid sleep 300 > /dev/null 2>&1 &)
sleep "${TAKES:-0.03}"
note ended
echo done
