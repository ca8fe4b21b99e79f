#!/bin/sh
# Installs the Debian packages of the programs that the tests need and that are
# missing. Does nothing, and needs no privileges, when they are all present.
set -eu

PATH=$PATH:/usr/sbin
missing=
# need PROGRAM-OR-PATH PACKAGE...
need() {
	case $1 in
	/*) [ -e "$1" ] && return ;;
	*) command -v "$1" >/dev/null && return ;;
	esac
	shift
	missing="$missing $*"
}

need make make
need gcc gcc libc6-dev # the race detector needs cgo
need "${DSYNC_REDIS_SERVER:-redis-server}" redis-server
need "${DSYNC_NUTCRACKER:-nutcracker}" nutcracker
need "${DSYNC_ETCD:-etcd}" etcd-server
need etcdctl etcd-client
need "${DSYNC_POSTGRES:-$(ls /usr/lib/postgresql/*/bin/postgres 2>/dev/null | tail -n 1 | grep . || echo postgres)}" postgresql
need pgrep procps
need "${DSYNC_PGBOUNCER:-pgbouncer}" pgbouncer
need "${DSYNC_MYSQLD:-mariadbd}" mariadb-server
need javac default-jdk-headless # some tests run Java programs from source
need "${DSYNC_JARS:-/usr/share/java}/zookeeper.jar" zookeeper
need "${DSYNC_JARS:-/usr/share/java}/curator-recipes.jar" libcurator-recipes-java
need spin spin # the model checker, for spec/

[ -n "$missing" ] || exit 0
if ! command -v apt-get >/dev/null; then
	echo "The tests need what these Debian packages provide; install it and try again:$missing" >&2
	exit 1
fi

echo "Installing with apt-get:$missing"
sudo=
[ "$(id -u)" -eq 0 ] || sudo=sudo

# Tests start their own servers, so keep the packages from starting theirs. A
# policy that the machine already has is left alone.
policy=/usr/sbin/policy-rc.d
if [ ! -e $policy ]; then
	trap '$sudo rm -f $policy' EXIT
	trap 'exit 1' HUP INT TERM
	printf '#!/bin/sh\nexit 101\n' | $sudo tee $policy >/dev/null
	$sudo chmod 755 $policy
fi

$sudo apt-get update
# shellcheck disable=SC2086 # one word a package
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $missing

# Nor should they start at the next boot.
if [ -d /run/systemd/system ]; then
	for package in $missing; do
		for unit in $(dpkg -L "$package" | sed -n 's|.*/systemd/system/\([^/@]*\.service\)$|\1|p'); do
			$sudo systemctl disable --now "$unit"
		done
	done
fi
