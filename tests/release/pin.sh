#!/bin/bash
# Writes the files by which tests/test_release.sh holds later builds to this one.
#
#   pin.sh abi [FILE]    the shared library's interface; again after each compatible addition
#   pin.sh pools         two pools of this build's format; once for each format
set -euo pipefail

here=$(realpath "$(dirname "$0")")
BUILD=$(realpath "${BUILD:-$here/../../build}")

pin_abi() {
	abidw --headers-dir "$BUILD/include" --drop-private-types --exported-interfaces-only \
		--drop-undefined-syms --no-corpus-path --no-comp-dir-path --no-show-locs \
		--no-elf-needed --type-id-style hash --out-file "$1" "$BUILD/lib/librpkv.so"
}

pin_pools() {
	local kind format name
	scratch=$(mktemp -d /dev/shm/rpkv-pin.XXXXXX)
	trap 'rm -rf "$scratch"' EXIT
	cd "$scratch"
	"$BUILD/bin/kvcli" --store empty create --size 64M
	format=$("$BUILD/bin/kvcli" --store empty stats --json | jq .format)
	for kind in whole damaged; do
		name=$here/format-$format-$kind
		if [[ -e $name.pool.xz ]]; then
			echo "$name.pool.xz is released, and is never made again" >&2
			exit 1
		fi
		"$BUILD/tests/specimen" "$kind" "$kind" | xz -9 >"$name.jsonl.xz"
		xz -9 <"$kind" >"$name.pool.xz"
	done
}

case ${1:-} in
abi) pin_abi "${2:-$here/librpkv.abi}" ;;
pools) pin_pools ;;
*) echo "Usage: pin.sh abi [FILE] | pin.sh pools" >&2 && exit 2 ;;
esac
