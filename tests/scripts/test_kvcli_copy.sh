#!/bin/bash
# copy and check, on whole pools and on damaged ones.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"
# shellcheck source=tests/support/kvcli.sh
source "$root/tests/support/kvcli.sh"

filled_store() {
	empty_store "$1"
	numbered_records 2000 100 >records
	client load records
}

bounded() {
	timeout 60 kvcli --store pool "$@"
}

offset_of() {
	grep -aob -m 1 "$1" pool | awk -F: 'NR == 1 { print $1 }'
}

overwrite() {
	dd of=pool bs=64K seek="$1" oflag=seek_bytes conv=notrunc status=none
}

# salvage STATUS: the source must stay as it is.
salvage() {
	cp pool before
	expect_messages "$1" bounded copy rescued --salvage
	cmp pool before
	if (($1 == 0)); then
		kvcli --store rescued check
	else
		[[ ! -e rescued ]] || fail "a failed salvage left a pool"
	fi
}

copy_keeps_versions_and_expiries() {
	filled_store "$1"
	client put lasting x --ttl 2h
	expect_messages 0 client copy backup
	expect_said 'copied 2001 keys'
	cmp <(sorted_dump) <(sorted_dump backup)
	expect_output "$(client get lasting --json)" kvcli --store backup get lasting --json
	expect_output $((64 << 20)) stat_of backup pool_bytes
	expect_output 'ok: checked 2001 records' client check
	expect_failure 3 'exists|already' client copy backup
	expect_failure 2 'local pool' client copy tcp://127.0.0.1:1
	client copy grown --size 128M --max-value 2M
	expect_output $((128 << 20)) stat_of grown pool_bytes
	expect_output $((2 << 20)) stat_of grown max_value
}

salvage_needs_a_path() {
	empty_store served
	expect_failure 2 'stop the server' client copy rescued --salvage
}

nothing_is_left() {
	filled_store embedded
	if [[ $1 == empty ]]; then
		: >pool
	else
		head -c 64M /dev/urandom >pool
	fi
	expect_failure 3 'pool' bounded check
	expect_failure 3 'pool' bounded get key-000001
	salvage 3
}

cut_pool() {
	filled_store embedded
	truncate -s "$(offset_of value-001000)" pool
	expect_failure 3 'pool' bounded check
	expect_failure 3 'pool' bounded get key-000001
	salvage 0
	expect_said 'without what is named above'
	sorted_dump rescued | cmp - <(head -n 1000 records)
}

overwritten_start() {
	filled_store embedded
	head -c 4096 /dev/urandom | overwrite 0
	expect_failure 3 'pool' bounded check
	expect_failure 3 'pool' bounded get key-000001
	salvage 0
	sorted_dump rescued | cmp - records
}

# Superblocks and descriptors lie in front of the first record.
overwritten_metadata() {
	filled_store embedded
	head -c $(($(offset_of key-000000) / 4096 * 4096)) /dev/zero | overwrite 0
	expect_failure 3 'salvage' bounded get key-000001
	salvage 0
	sorted_dump rescued | cmp - records
}

only_key_is_damaged() {
	empty_store embedded
	client put the-only-key x
	printf w | overwrite "$(offset_of the-only-key)"
	expect_failure 3 'damage in 1 place; rescue' bounded check
	salvage 3
	expect_said 'no key could be rescued'
}

overwritten_records() {
	local first last
	filled_store embedded
	first=$(offset_of value-000500)
	last=$(offset_of value-000599)
	head -c $((last + 8 - first)) /dev/urandom | overwrite "$first"
	expect_failure 3 'damage' bounded check
	expect_failure 3 'damage' bounded get key-000550
	salvage 0
	sorted_dump rescued | cmp - <(grep -v key-0005 records)
}

flipped_bit() {
	filled_store embedded
	printf w | overwrite "$(offset_of value-000700)"
	grep -v key-000700 records >intact
	salvage 0
	expect_said 'key-000700'
	sorted_dump rescued | cmp - intact
	[[ $1 == embedded ]] || start_tcp_server --pool pool
	expect_failure 3 'key-000700' client check
	expect_failure 3 'key-000700.*damaged' client get key-000700
	expect_failure 3 'salvage' client copy backup
	expect_messages 3 client dump
	expect_said 'key-000700.*damaged'
	sed '$d' out | LC_ALL=C sort | cmp - intact
}

for store in embedded served; do
	check copy_keeps_versions_and_expiries "$store"
	check flipped_bit "$store"
done
check salvage_needs_a_path
check nothing_is_left empty
check nothing_is_left overwritten
check cut_pool
check overwritten_start
check overwritten_metadata
check only_key_is_damaged
check overwritten_records
