#!/bin/bash
# Holds this build to the releases before it: their ABI, protocol and pools, in tests/release.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"
# shellcheck source=tests/support/kvcli.sh
source "$root/tests/support/kvcli.sh"

pinned=$root/tests/release

describe_built_abi() {
	[[ $(uname -m) == x86_64 ]] || skip "the baseline is for x86-64"
	[[ $(readelf -S "$BUILD/lib/librpkv.so") == *.debug_info* ]] || skip "CFLAGS lacks -g"
	"$pinned/pin.sh" abi built.abi
}

abi_is_the_pinned_one() {
	describe_built_abi
	abidiff --harmless --no-added-syms --suppressions "$pinned/additions.abignore" \
		"$pinned/librpkv.abi" built.abi || fail "The ABI changed by more than additions."
	# Newer releases of abidw give each type a hash, which this edit would leave stale.
	sed -e "s/ hash='[^']*'//" \
		-e "/<class-decl name='rpkv_item' /,/<\/class-decl>/ s/bits='64'/bits='32'/" built.abi >moved.abi
	if abidiff moved.abi built.abi >report; then fail "abidiff overlooks a field that moved"; fi
	grep -q key_len report
}

# only_adds_to PINNED BUILT
only_adds_to() {
	python3 "$pinned/trim_abi.py" "$1" "$2" then.abi now.abi || fail "cannot trim $2"
	abidiff --harmless --no-added-syms then.abi now.abi
}

# A suppression hides more than additions, so this case uses none.
abi_keeps_every_field() {
	local type
	describe_built_abi
	only_adds_to "$pinned/$1" built.abi || fail "The ABI changed by more than additions."
	for type in rpkv_options rpkv_server_options; do
		sed "/<class-decl name='$type' /,/<\/class-decl>/ s/offset-in-bits='64'/offset-in-bits='96'/" \
			built.abi >moved.abi
		if only_adds_to "$pinned/$1" moved.abi >report; then fail "a field of $type may move"; fi
		grep -q 'offset changed from 64 to 96' report
	done
}

constants_are_the_pinned_ones() {
	cc -std=c11 -I"$BUILD/include" -fsyntax-only "$pinned/constants.c"
	cc -std=c11 -D_GNU_SOURCE -I"$root" -fsyntax-only "$pinned/protocol.c"
	cc -std=c11 -I"$BUILD/include" -fsyntax-only "$pinned/counters.c"
	cc -std=c11 -I"$BUILD/include" -fsyntax-only "$pinned"/constants-*.c
	cc -std=c11 -D_GNU_SOURCE -I"$root" -fsyntax-only "$pinned"/{protocol,format}-*.c
}

# unpack_pool NAME PATH
unpack_pool() {
	[[ $(uname -m) == x86_64 ]] || skip "libpmemobj opens this pool only on x86-64"
	xz -dc "$pinned/$1.pool.xz" >"$2"
	address=$2
}

# unpack NAME PATH
unpack() {
	unpack_pool "$@"
	xz -dc "$pinned/$1.jsonl.xz" >manifest
}

# Takes a dump.
expect_manifest() {
	jq -c '{key: (.key_base64 // (.key | @base64)), value: (.value_base64 // (.value | @base64)),
		expires_at_ms: (.expires_at_ms // 0)}' | sort >found
	jq -c 'del(.version)' manifest | sort | cmp - found
}

version_of() {
	client get --json "$1" | jq .version
}

expect_versions() {
	local key version count=0
	while read -r version key; do
		expect_output "$version" version_of "$key"
		count=$((count + 1))
	done < <(jq -r 'select(.version > 0) | "\(.version) \(.key | @base64d)" |
		select(test("^[0-9]+ [-/a-z0-9]*$"))' manifest)
	((count > 20))
}

# pool_opens_whole NAME disk|tmpfs|served
pool_opens_whole() {
	local before
	if [[ $2 == tmpfs ]]; then need_tmpfs; fi
	unpack "$1" "${tmpfs:-.}/pool"
	if [[ $2 == served ]]; then start_tcp_server --pool pool; fi
	client dump | expect_manifest
	expect_versions
	client check
	client copy copied
	kvcli --store copied dump | expect_manifest

	before=$(version_of sent/overwritten)
	client put --if-version "$before" sent/overwritten newer
	(($(version_of sent/overwritten) > before))
	expect_output newer client get sent/overwritten
}

# expect_changes NAME: version 0 stands for any position that rises, and for any batching of appends.
expect_changes() {
	local from
	from=$(jq 'select(.key == ("history/begins" | @base64)).version' manifest)
	xz -dc "$pinned/$1.changes.jsonl.xz" >written
	client follow --from "$from" --until now >followed
	jq -cn --slurpfile written written '[inputs] | to_entries[] | $written[.key].version as $known |
		.value | {key: (.key | @base64), value: (.value // "" | @base64),
		expires_at_ms: (.expires_at_ms // 0), version: (if $known == 0 then 0 else .position end),
		deleted: (.deleted // false), more: ($known > 0 and .more)}' followed | cmp - written
	jq -es 'map(select(.more | not).position) | . == unique' followed
}

# history_is_as_written NAME embedded|served
history_is_as_written() {
	unpack "$1" pool
	if [[ $2 == served ]]; then start_tcp_server --pool pool; fi
	expect_changes "$1"
	expect_output $((8 << 20)) stat_of "$address" history_bytes
	expect_output $((96 << 20)) stat_of "$address" pool_bytes
	expect_failure 3 'history|kept' client follow --from 1 --until now
}

pool_grows_again() {
	unpack "$1" pool
	client grow 128M
	expect_output $((128 << 20)) stat_of pool pool_bytes
	client dump | expect_manifest
	client check
}

upgraded_pool_keeps_its_segments() {
	unpack_pool format-2-old-segments pool
	expect_output $((1280 << 10)) stat_of pool segment_bytes
	expect_output upgrading client get before
	expect_output upgrading client get after
	client check
}

# Some of its appends are only in its ring, and one there must not come back over a later put.
member_pool_is_whole() {
	unpack "$1" pool
	expect_failure 3 group client put key value
	client copy copied
	address=copied
	client dump | expect_manifest
	expect_output "$(jq 'select(.key == ("ring/covered" | @base64)).version' manifest)" version_of ring/covered
	address=pool
	client check
	expect_changes "$1"
}

# upgraded_pool_is_whole NAME embedded|served COMMAND...
upgraded_pool_is_whole() {
	local identity
	unpack "$1" pool
	if [[ $2 == served ]]; then start_tcp_server --pool pool; fi
	identity=$(stat_of "$address" pool_id)
	client scan | expect_manifest
	expect_output 1 stat_of "$address" format
	expect_messages 0 client "${@:3}"
	expect_said 'upgraded the pool from format 1 to 2'
	if [[ $2 == served ]]; then kill_server; fi
	address=pool
	expect_output 2 stat_of pool format
	expect_output "$identity" stat_of pool pool_id
	client dump | expect_manifest
	expect_versions
	client check
}

# A range cannot know where a key belongs that damage has made unreadable.
ranges_report_damage() {
	unpack "$1" pool
	client upgrade
	expect_messages 3 client scan
	expect_manifest <out
	expect_messages 3 client scan sent/
	expect_said 'and so is its key'
	client put damaged/key mended
	client scan sent/ >out
}

# Cleaning must not bring back what the pool had deleted.
pool_survives_cleaning() {
	need_tmpfs
	unpack "$1" "$tmpfs/pool"
	start_tcp_server --pool "$address"
	kvbench load --store "$address" -p recordcount=400 -p fieldcount=1 -p fieldlength=100000 >report
	kvbench run --store "$address" --workload a -p recordcount=400 -p operationcount=4000 \
		-p fieldcount=1 -p fieldlength=100000 >report
	(($(stat_of "$address" cleaned_segments) > 0))
	stop_server
	kvcli --store "$tmpfs/pool" dump | grep -v '^{"key":"user' | expect_manifest
}

damage_stays_reported() {
	unpack "$1" pool
	expect_messages 3 client dump
	tail -n 1 out | jq -e .dump_incomplete
	sed '$d' out | expect_manifest
	expect_versions
	expect_failure 3 damaged client get damaged/key
	expect_failure 3 damaged client get damaged/value
	expect_failure 1 . client get damaged/tombstone
	expect_messages 3 client check
	expect_said 'damage in 3 places'
	expect_messages 0 client copy --salvage rescued
	kvcli --store rescued dump | expect_manifest
}

# released_client_is_understood CONVERSATIONS POOL [OPTION OF KVSERVER]...
released_client_is_understood() {
	unpack "$2" pool
	start_tcp_server --pool pool "${@:3}"
	python3 "$pinned/replay.py" "$pinned/$1" "${address##*:}"
	expect_output one client get replayed/put
	expect_output three client get replayed/appended
	client get --json replayed/expiring | jq -e '.value == "four" and .expires_at_ms > 0'
	expect_failure 1 . client get sent/overwritten
}

check abi_is_the_pinned_one
for file in "$pinned"/librpkv*.abi; do
	check abi_keeps_every_field "${file##*/}"
done
check constants_are_the_pinned_ones
check released_client_is_understood protocol-1.hex format-1-whole
check released_client_is_understood protocol-1.1.hex format-2-whole --ordered
for file in "$pinned"/format-*-{whole,upgraded}.pool.xz; do
	name=$(basename "$file" .pool.xz)
	for place in disk tmpfs served; do
		check pool_opens_whole "$name" "$place"
	done
	check pool_survives_cleaning "$name"
	[[ $name != format-1-* ]] || continue
	check history_is_as_written "$name" embedded
	check history_is_as_written "$name" served
	check pool_grows_again "$name"
done
for file in "$pinned"/format-*-damaged.pool.xz; do
	name=$(basename "$file" .pool.xz)
	check ranges_report_damage "$name"
	check damage_stays_reported "$name"
	[[ $name == format-1-* ]] || check history_is_as_written "$name" embedded
done
for file in "$pinned"/format-*-member.pool.xz; do
	check member_pool_is_whole "$(basename "$file" .pool.xz)"
done
check upgraded_pool_is_whole format-1-whole embedded upgrade
check upgraded_pool_is_whole format-1-whole served grow 300M
check upgraded_pool_is_whole format-1-whole served history 1M
check upgraded_pool_keeps_its_segments
