#!/bin/bash
# Builds release 1.0 from the repository's history, in $BUILD/release-1.0, unless that is done.
# Its programs go to $BUILD/tests/1.0, which the guest gets too. Without the history it does
# nothing, and the cases that need those programs are skipped.
set -euo pipefail

commit=e8648a78ace729dc1a4f95c40f8b51caef9fb043
root=$(realpath "$(dirname "$0")/../..")
build=$(realpath "${BUILD:-$root/build}")
tree=$build/release-1.0
programs=(bin/kvserver bin/kvcli tests/test_client tests/ledger tests/every_path)

# The guest's suite and the host's may both ask at once.
exec 9>"$tree.lock"
flock 9

if [[ ! -d $tree ]]; then
	git -C "$root" cat-file -e "$commit^{commit}" 2>/dev/null || exit 0
	mkdir -p "$tree.partial"
	git -C "$root" archive "$commit" | tar -x -C "$tree.partial"
	mv "$tree.partial" "$tree"
fi
cp -u "$root/tests/programs/every_path.c" "$tree/tests/programs/"
env -u MAKEFLAGS -u LDFLAGS make -s -C "$tree" -j"$(nproc)" BUILD=build CFLAGS=-O1 \
	"${programs[@]/#/build/}"
mkdir -p "$build/tests/1.0"
cp -u "${programs[@]/#/$tree/build/}" "$build/tests/1.0/"
