#!/bin/sh
# Runs a command only on the time that other processes leave unused.
#
# Linux shares the cores among sessions first, and only then looks at priorities.
# So the command gets a session of its own, whose share is the smallest there is.
set -eu
if [ "$(uname)" != Linux ]; then
	exec nice -n 19 "$@"
fi
exec setsid chrt --idle 0 sh -c '[ ! -e /proc/self/autogroup ] || echo 19 >/proc/self/autogroup; exec "$@"' spare "$@"
