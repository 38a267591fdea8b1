#!/bin/bash
# kvcli's scan, del of a range, follow, history, grow and upgrade.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"
# shellcheck source=tests/support/kvcli.sh
source "$root/tests/support/kvcli.sh"

keys_of() {
	"$@" | jq -r .key | xargs
}

scan_is_in_byte_order() {
	empty_store "$1"
	for key in b a/2 a/10 a B; do client put "$key" v; done
	expect_output 'B a a/10 a/2 b' keys_of client scan
	expect_output 'a/2 a/10' keys_of client scan a/ --reverse
	expect_output 'a a/10' keys_of client scan --from a --to a/2
	expect_output 'a/10' keys_of client scan --from a --to a/2 --reverse --limit 1
	expect_output '' client scan --limit 0
	expect_output '' client scan --from b --to a
	expect_failure 2 . client scan --limit many
}

del_takes_a_range() {
	empty_store "$1"
	numbered_records 5000 | client load
	client put other v
	expect_failure 2 'add --all' client del --prefix ''
	expect_failure 2 'not both' client del other --prefix o
	expect_failure 2 'argument is missing' client del
	expect_failure 3 read-only client --read-only del --prefix none
	expect_output 4100 client del --from key- --to key-004100
	expect_output 0 client del --prefix absent
	cmp <(client scan key) <(numbered_records 5000 | tail -n 900)
	expect_output 901 client del --prefix '' --all
}

a_killed_trim_leaves_no_hole() {
	local trimmer left
	empty_store served
	numbered_records 200000 | client load
	kvcli --store "$address" del --prefix key >count &
	trimmer=$!
	until ! client get key-000000 >value; do :; done
	kill_server
	kill_now "$trimmer"
	kvcli --store pool scan >rest
	left=$(wc -l <rest)
	((left < 200000))
	numbered_records 200000 | tail -n "$left" | cmp - rest
}

follow_and_load_are_a_backup_and_a_restore() {
	local first second
	empty_store "$1"
	expect_failure 3 'kvcli history' client follow --snapshot
	numbered_records 3000 | client load
	client history 8M
	client follow --snapshot --until now >base
	first=$(tail -n 1 base | jq 'select(.more | not).position')
	expect_output "$first" stat_of "$address" position
	client del --prefix key-001 >count
	client put --ttl 1h $'\xff' $'\xfe'
	second=$(stat_of "$address" position)
	sorted_dump >earlier
	client del --all >count
	client put last v
	client follow --from "$first" --until "$second" | cat base - | kvcli --store restored load
	sorted_dump restored | cmp - earlier
	client follow --from "$second" --until now | kvcli --store restored load
	expect_output '{"key":"last","value":"v"}' sorted_dump restored
	expect_output last keys_of client follow la --from "$first" --until now
	expect_failure 3 'no longer kept' client follow --from 0
	expect_failure 2 'takes a position' client follow --from yesterday
}

load_leaves_out_a_batch_that_is_cut() {
	empty_store embedded
	printf '%s\n' '{"key":"own","value":"v","more":true,"deleted":true}' \
		'{"position":2,"key":"own","deleted":true,"more":true}' >lines
	expect_messages 3 client load lines
	expect_said 'middle of a batch'
	expect_output v client get own
}

load_never_applies_part_of_a_batch() {
	local large
	large=$(head -c 700000 /dev/zero | tr '\0' x)
	empty_store embedded
	printf '{"position":%s,"key":"%s","value":"%s"%s}\n' 1 a v ',"more":true' 1 b "$large$large" '' 2 c v '' >refused
	expect_messages 3 client load refused
	expect_said 'line 2: the value'
	printf '{"position":1,"key":"%s","value":"%s"%s}\n' a "$large" ',"more":true' b "$large" '' >oversized
	expect_messages 3 client load oversized
	expect_said 'line 1: the batch is larger'
	expect_output 0 stat_of pool keys
}

positions_keep_a_quiet_prefix_resumable() {
	empty_store "$1"
	client history 1M
	expect_output '{"position":0}' client follow --snapshot --until now --positions
	client put quiet v
	client put other v
	client follow quiet --from 0 --until now --positions >lines
	expect_output "{\"position\":$(stat_of "$address" position)}" tail -n 1 lines
	kvcli --store restored load lines
	expect_output 1 stat_of restored keys
}

follow_names_no_position_for_lines_that_were_not_written() {
	empty_store served
	client history 1M
	numbered_records 1000 | client load
	if client follow --from 0 --until now >/dev/full 2>err; then fail "it did not notice"; fi
	if grep -e --from err; then fail "that would skip changes"; fi
}

follow_waits_for_more() {
	local follower
	empty_store "$1"
	client history 1M
	kvcli --store "$address" follow --from 0 >out &
	follower=$!
	for key in a b c; do
		client put "$key" v
		eventually grep -q "\"key\":\"$key\"" out
	done
	kill_now "$follower"
	expect_output 'a b c' keys_of cat out
}

a_restored_pool_refuses_a_later_position() {
	local later
	empty_store embedded
	client history 1M
	client put a 1
	cp pool backup
	client put b 2
	later=$(stat_of pool position)
	mv backup pool
	expect_failure 3 'never been at' client follow --from "$later" --until now
	client put c 3
	expect_failure 3 'never been at' client follow --from "$later" --until now
}

a_copy_keeps_history_from_its_own_start() {
	empty_store embedded
	client history 2M
	client put a 1
	client copy copied
	address=copied
	expect_output 2097152 stat_of copied history_bytes
	expect_failure 3 'no longer kept' client follow --from 0 --until now
	client put b 2
	expect_output b keys_of client follow --from "$(stat_of copied oldest_position)" --until now
}

a_full_pool_grows_and_stays_whole() {
	empty_store "$1"
	numbered_records 1000 100000 >records
	expect_messages 3 client load records
	expect_said 'kvcli grow'
	client grow 160M
	client grow 160M
	client load records
	[[ $1 == embedded ]] || kill_server
	address=pool
	expect_output $((160 << 20)) stat -c %s pool
	client --read-only scan | cmp - records
	client check
	client copy --salvage rescued
	sorted_dump rescued | cmp - records
	truncate -s 150M pool
	expect_failure 3 'cut short' client check
}

a_refused_growth_changes_nothing() {
	empty_store embedded
	client put key value
	expect_failure 2 'cannot shrink' client grow 32M
	expect_failure 2 'cannot shrink' client grow 0
	expect_failure 2 'at most [0-9]+M' client grow 1T
	expect_failure 2 'a size' client grow more
	expect_failure 3 'ulimit -f' prlimit --fsize=$((80 << 20)) kvcli --store pool grow 100M
	expect_failure 3 read-only client --read-only grow 100M
	expect_output $((64 << 20)) stat -c %s pool
	truncate -s 70M pool
	client grow 64M
	expect_output $((64 << 20)) stat -c %s pool
	unshare -rm true || skip "there are no user namespaces"
	mkdir small
	unshare -rm bash -ec 'mount -t tmpfs -o size=80M none small && cp pool small/
		if kvcli --store small/pool grow 100M 2>err; then exit 1; fi
		stat -c %s small/pool >size && kvcli --store small/pool get key >value'
	expect_said 'has 1[0-9]M free'
	expect_output $((64 << 20))value eval 'cat size value | tr -d "\n"'
}

# There libpmemobj would find a zone more than it made.
a_pool_grows_past_16g() {
	need_disk
	(($(df --output=avail -BG . | tr -dc 0-9) > 30)) || skip "the disk has less than 30G free"
	empty_store embedded
	client put key before
	client grow 17G
	client put later v
	expect_output before client get key
	client check
}

for store in embedded served; do
	check scan_is_in_byte_order "$store"
	check del_takes_a_range "$store"
	check follow_and_load_are_a_backup_and_a_restore "$store"
	check follow_waits_for_more "$store"
	check positions_keep_a_quiet_prefix_resumable "$store"
	check a_full_pool_grows_and_stays_whole "$store"
done
check a_killed_trim_leaves_no_hole
check load_leaves_out_a_batch_that_is_cut
check load_never_applies_part_of_a_batch
check follow_names_no_position_for_lines_that_were_not_written
check a_restored_pool_refuses_a_later_position
check a_copy_keeps_history_from_its_own_start
check a_refused_growth_changes_nothing
check a_pool_grows_past_16g
