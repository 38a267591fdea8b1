#!/bin/bash
# Writes the files by which tests/scripts/test_release.sh holds later builds to this one.
#
#   pin.sh abi [FILE]    the shared library's interface; once for each release
#   pin.sh pools         two pools of this build's format; once for each format
#   pin.sh protocol      kvcli's conversations with a server; once for each protocol
set -euo pipefail

here=$(realpath "$(dirname "$0")")
BUILD=$(realpath "${BUILD:-$here/../../build}")

pin_abi() {
	abidw --headers-dir "$BUILD/include" --drop-private-types --exported-interfaces-only \
		--drop-undefined-syms --no-corpus-path --no-comp-dir-path --no-show-locs \
		--no-elf-needed --type-id-style hash --out-file "$1" "$BUILD/lib/librpkv.so"
}

enter_scratch() {
	scratch=$(mktemp -d /dev/shm/rpkv-pin.XXXXXX)
	trap 'rm -rf "$scratch"' EXIT
	cd "$scratch"
}

refuse_if_released() {
	if [[ -e $1 ]]; then
		echo "$1 is released, and is never made again" >&2
		exit 1
	fi
}

pin_pools() {
	local kind format name
	enter_scratch
	"$BUILD/bin/kvcli" --store empty create --size 64M
	format=$("$BUILD/bin/kvcli" --store empty stats --json | jq .format)
	for kind in whole damaged; do
		name=$here/format-$format-$kind
		refuse_if_released "$name.pool.xz"
		"$BUILD/tests/specimen" "$kind" "$kind" | xz -9 >"$name.jsonl.xz"
		xz -9 <"$kind" >"$name.pool.xz"
	done
}

# record ARGUMENT...: one kvcli command's bytes, out and back.
record() {
	local port
	exec {tap}< <("$BUILD/tests/wiretap" "${address##*:}" unused-secret)
	read -ru "$tap" port
	"$BUILD/bin/kvcli" --store "tcp://127.0.0.1:$port" "$@" >&2 || (($? == 1))
	wait $!
	basenc --base16 --wrap 0 sent && echo
	basenc --base16 --wrap 0 received && echo
}

pin_protocol() {
	local name
	name=$here/protocol-$(sed -n 's/^#define PROTOCOL_VERSION //p' "$here/../../kv/wire/message.h").hex
	refuse_if_released "$name"
	enter_scratch
	xz -dc "$here/format-1-whole.pool.xz" >pool
	head -c 24 /dev/urandom | base64 >unused-secret
	exec {server}< <(exec "$BUILD/bin/kvserver" --pool pool --listen tcp://127.0.0.1:0)
	# shellcheck disable=SC2064 # the process of now
	trap "kill $!; rm -rf '$scratch'" EXIT
	read -ru "$server" _ address
	{
		record get sent/overwritten
		record put replayed/put one
		record put --if-absent replayed/put two
		record put --append replayed/appended three
		record put --ttl 1000h replayed/expiring four
		record get replayed/put
		record del sent/overwritten
		record get sent/overwritten
		record stats
	} >"$name"
}

case ${1:-} in
abi) pin_abi "${2:-$here/librpkv.abi}" ;;
pools) pin_pools ;;
protocol) pin_protocol ;;
*) echo "Usage: pin.sh abi [FILE] | pin.sh pools | pin.sh protocol" >&2 && exit 2 ;;
esac
