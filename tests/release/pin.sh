#!/bin/bash
# Writes the files by which tests/scripts/test_release.sh holds later builds to this one.
#
#   pin.sh abi [FILE]    the shared library's interface; once for each release
#   pin.sh pools         four pools of this build's format; once for each format
#   pin.sh large KVCLI   a pool that an older release's kvcli makes, upgraded; likewise
#   pin.sh protocol      kvcli's conversations with a server; once for each release
set -euo pipefail

here=$(realpath "$(dirname "$0")")
BUILD=$(realpath "${BUILD:-$here/../../build}")
release=$("$BUILD/bin/kvcli" --version | grep -oE '[0-9]+\.[0-9]+')
format=$(sed -n 's/^#define FORMAT_VERSION //p' "$here/../../kv/format/format.h")

pin_abi() {
	refuse_if_released "$1"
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
	local kind name older=$here/format-$((format - 1))-whole kinds=(whole damaged upgraded member)
	for kind in "${kinds[@]}"; do
		refuse_if_released "$here/format-$format-$kind.pool.xz"
	done
	enter_scratch
	name=format-$format-upgraded
	xz -dc "$older.pool.xz" >"$name.pool"
	xz -dc "$older.jsonl.xz" >"$name.jsonl"
	for kind in "${kinds[@]}"; do
		name=format-$format-$kind
		"$BUILD/tests/specimen" "$name.pool" "$kind" "$name.changes.jsonl" >>"$name.jsonl"
		xz -9 "$name".*
	done
	install -m 644 format-*.xz "$here"
}

# A specimen is so small that formats 1 and 2 give it the same segments.
pin_large_pool() {
	local name=$here/format-$format-old-segments.pool.xz older
	older=$(realpath "$1")
	refuse_if_released "$name"
	enter_scratch
	"$older" --store pool create --size 256M
	"$older" --store pool put before upgrading
	"$BUILD/bin/kvcli" --store pool upgrade
	"$BUILD/bin/kvcli" --store pool put after upgrading
	xz -9 <pool >"$name"
}

# record STATUS ARGUMENT...: one kvcli command's bytes, out and back.
record() {
	local port status=0
	exec {tap}< <("$BUILD/tests/wiretap" "${address##*:}" unused-secret)
	read -ru "$tap" port
	"$BUILD/bin/kvcli" --store "tcp://127.0.0.1:$port" "${@:2}" >&2 || status=$?
	((status == $1))
	wait $!
	basenc --base16 --wrap 0 sent && echo
	basenc --base16 --wrap 0 received && echo
}

# pinned_version KEY
pinned_version() {
	xz -dc "$here/format-$format-whole.jsonl.xz" | jq --arg key "$1" 'select(.key == ($key | @base64)).version'
}

pin_protocol() {
	local name=$here/protocol-$release.hex
	refuse_if_released "$name"
	enter_scratch
	xz -dc "$here/format-$format-whole.pool.xz" >pool
	head -c 24 /dev/urandom | base64 >unused-secret
	# Without --ordered, the number of steps in the first range would vary.
	exec {server}< <(exec "$BUILD/bin/kvserver" --pool pool --ordered --listen tcp://127.0.0.1:0)
	# shellcheck disable=SC2064 # the process of now
	trap "kill $!; rm -rf '$scratch'" EXIT
	read -ru "$server" _ address
	{
		record 0 scan sent/
		record 0 scan --reverse --limit 3 --from grown/b --to grown/f
		record 0 follow sent/ --from "$(pinned_version history/begins)" \
			--until "$(pinned_version sent/conditional)"
		record 3 follow --from 1
		record 0 --writer replayed clients
		record 1 clients kill 999999
		record 3 group
		record 0 upgrade
		record 0 history 2M
		record 0 grow 100M
		record 0 del --prefix grown/batch-
		record 0 scan grown/
		record 0 get sent/overwritten
		record 0 put replayed/put one
		record 1 put --if-absent replayed/put two
		record 0 put --append replayed/appended three
		record 0 put --ttl 1000h replayed/expiring four
		record 0 get replayed/put
		record 0 del sent/overwritten
		record 1 get sent/overwritten
		record 0 stats
	} >conversations
	install -m 644 conversations "$name"
}

case ${1:-} in
abi) pin_abi "${2:-$here/librpkv-$release.abi}" ;;
pools) pin_pools ;;
large) pin_large_pool "${2:?}" ;;
protocol) pin_protocol ;;
*) echo "Usage: pin.sh abi [FILE] | pin.sh pools | pin.sh large KVCLI | pin.sh protocol" >&2 && exit 2 ;;
esac
