#!/bin/sh
# Prints the path of a kube-apiserver for the tests, or nothing if there is none to be had.
#
# Debian has no package of it. So where micromamba is on the PATH, this installs
# conda-forge's into .tools/, and fails if it cannot. DSYNC_KUBE_APISERVER chooses another.
set -eu
version=1.34.3
prefix=$(cd "$(dirname "$0")/.." && pwd)/.tools/kubernetes-$version

if [ -n "${DSYNC_KUBE_APISERVER:-}" ]; then
	server=$DSYNC_KUBE_APISERVER
elif [ -e "$prefix/installed" ]; then
	server=$prefix/bin/kube-apiserver
elif command -v micromamba >/dev/null; then
	echo "Installing kubernetes-server $version from conda-forge into .tools/" >&2
	rm -rf "$prefix" # an install may have been interrupted
	if ! micromamba create -y -q -p "$prefix" --override-channels -c conda-forge "kubernetes-server=$version" >&2; then
		echo "micromamba could not install kubernetes-server $version. Try again, or set DSYNC_KUBE_APISERVER to a kube-apiserver." >&2
		exit 1
	fi
	touch "$prefix/installed"
	server=$prefix/bin/kube-apiserver
else
	command -v kube-apiserver || true
	exit 0
fi

if ! path=$(command -v "$server") || [ ! -x "$path" ]; then
	echo "There is no kube-apiserver at $server. Correct DSYNC_KUBE_APISERVER, or unset it and delete $prefix." >&2
	exit 1
fi
case $path in
/*) echo "$path" ;;
*) echo "$PWD/$path" ;; # each package's tests run in a folder of their own
esac
