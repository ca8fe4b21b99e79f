#!/bin/sh
# Runs the conformance suite on the newest Redis, Valkey, MySQL, PostgreSQL and etcd,
# and prints their versions. Arguments choose among redis, valkey, mysql, postgres and etcd.
#
# The servers are installed into .tools/newest/. Delete that folder to get newer ones.
# They come from conda-forge, except etcd: conda-forge's is old, so it is built from source.
set -eu
cd "$(dirname "$0")/.."
tools=$PWD/.tools/newest
export DSYNC_REQUIRE_SERVERS=1 GORACE="atexit_sleep_ms=0 ${GORACE:-}"
if ! command -v micromamba >/dev/null; then
	echo "This needs micromamba on the PATH, to install the servers from conda-forge." >&2
	exit 1
fi

# install PACKAGE installs it into a folder of its own.
install() {
	[ ! -e "$tools/$1/installed" ] || return 0
	rm -rf "${tools:?}/$1" # an install may have been interrupted
	micromamba create -y -q -p "$tools/$1" --override-channels -c conda-forge "$1"
	touch "$tools/$1/installed"
}

status=0 results=

# conform VARIABLE EXECUTABLE PACKAGE runs the package's conformance suite on that server.
conform() {
	result=passed
	env "$1=$2" go test -race -count=1 -parallel 4 -run '^TestConformance$' "$3" || result=FAILED status=1
	results="$results$result: $("$2" --version | head -n 1 | sed 's|^/[^ ]*/||')
"
}

[ $# -gt 0 ] || set -- redis valkey mysql postgres etcd
for server; do
	case $server in
	redis | valkey)
		install "$server-server"
		conform DSYNC_REDIS_SERVER "$tools/$server-server/bin/$server-server" ./backend/redis
		;;
	mysql)
		install mysql-server
		conform DSYNC_MYSQLD "$tools/mysql-server/bin/mysqld" ./backend/mysql
		;;
	postgres)
		install postgresql
		conform DSYNC_POSTGRES "$tools/postgresql/bin/postgres" ./backend/postgres
		;;
	etcd)
		[ -x "$tools/etcd" ] || scripts/build-etcd.sh latest "$tools/etcd"
		conform DSYNC_ETCD "$tools/etcd" ./backend/etcd
		;;
	*)
		echo "Unknown server: $server. Choose among redis, valkey, mysql, postgres and etcd." >&2
		exit 2
		;;
	esac
done
printf '%s' "$results"
exit $status
