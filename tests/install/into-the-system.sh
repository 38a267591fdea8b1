#!/bin/bash
# Installs the last commit for real, from source and from packages, uses it from outside the
# checkout, and removes it. It changes /usr, so it runs only in a root of in-debian.sh.
set -euo pipefail
# shellcheck source=tests/support/cases.sh
source "$(dirname "$0")/../support/cases.sh"
root=$(realpath "$(dirname "$0")/../..")
PATH=/usr/local/bin:/usr/bin:/usr/sbin
unset BUILD

[[ -e /etc/rpkv-root ]] || fail "Run this through tools/scripts/in-debian.sh."
"$root/tools/scripts/install-packages.sh" build test
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
git -c safe.directory='*' clone -q "$root" checkout
version=$(sed -n 's/^#define RPKV_VERSION "\(.*\)"/\1/p' checkout/kv/base/rpkv_base.h)

# A program of release 1.0, with its headers and its library, which is then thrown away.
git clone -q checkout released
git -C released checkout -q e8648a78ace729dc1a4f95c40f8b51caef9fb043
make -s -C released -j"$(nproc)" CFLAGS=-O0 build/lib/librpkv.so build/include/rpkv.h
cc released/tests/install/user.c -Ireleased/build/include -Lreleased/build/lib -lrpkv -o built-for-1.0
expect_output 'hello from 1.0.0' env LD_LIBRARY_PATH=released/build/lib ./built-for-1.0
rm -r released user.pool

# use_what_is_installed PREFIX
use_what_is_installed() {
	hash -r
	expect_output "$1/bin/kvcli" command -v kvcli
	cp checkout/tests/install/user.c .
	# shellcheck disable=SC2046 # it prints several flags
	cc user.c $(pkg-config --cflags --libs rpkv) -o user
	expect_output "hello from $version" ./user
	expect_output hello kvcli --store user.pool get greeting
	expect_output "hello from $version" ./built-for-1.0
	rm user user.pool
}

expect_nothing_installed() {
	expect_failure 127 'librpkv.so.1' ./built-for-1.0
}

expect_nothing_installed
make -s -C checkout install
use_what_is_installed /usr/local
make -s -C checkout uninstall
expect_nothing_installed
echo "ok - make install"

make -s -C checkout deb >deb.log 2>&1 || fail "$(tail deb.log)"
apt-get install -qq -y ./checkout/build/deb/{rpkv,librpkv1,librpkv-dev}_*.deb
use_what_is_installed /usr
apt-get purge -qq -y rpkv librpkv1 librpkv-dev
expect_nothing_installed
echo "ok - packages"
