#!/bin/sh
# For `spillway apply --on-done`: keeps a line for each cycle, and tells the system log of failures.
set -eu
control=$1 set=$2 qualifier=$3 status=$6

case $status in
    0) outcome="done" ;;
    2) outcome="has more to do" ;;
    *) outcome="failed" ;;
esac
echo "$(date -u +%FT%TZ) $qualifier $set $outcome" >>"${SPILLWAY_CYCLE_LOG:-$HOME/spillway-cycles.log}"
if [ "$outcome" = failed ]; then
    logger -t spillway -p user.err "set $set failed; see: spillway status $control"
fi
