#!/bin/bash
# kvcli on a pool of its own, with no server.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"

put_then_get_in_an_empty_folder() {
	kvcli put a b 2>notice
	expect_output b kvcli get a
	grep -q rpkv.pool notice || fail "the pool was created without a notice"
}

binary_value_returns_byte_for_byte() {
	kvcli create --size 64M
	printf 'a\0b\n\377\n' >value
	kvcli put key <value
	kvcli get key | cmp - value
}

deleted_key_is_not_found() {
	kvcli create --size 64M
	kvcli put a b
	kvcli del a
	expect_failure 1 'not found|no such key' kvcli get a
	expect_failure 1 'not found|no such key' kvcli del a
}

twenty_at_once_wait_their_turn() {
	local n putters=()
	kvcli create --size 64M
	for n in {1..20}; do
		kvcli put "key$n" "value$n" &
		putters+=($!)
	done
	for n in {1..20}; do
		wait "${putters[n - 1]}"
	done
	for n in {1..20}; do
		expect_output "value$n" kvcli get "key$n"
	done
}

killed_writer_loses_no_acknowledged_put() {
	local writer
	kvcli create
	: >acks
	ledger put rpkv.pool solo 200000 >>acks &
	writer=$!
	eventually has_logged acks 150 "$writer"
	kill_now "$writer"
	ledger verify rpkv.pool solo "$(wc -l <acks)"
}

# The crash tests are only as good as this check.
ledger_notices_a_lost_or_stale_write() {
	kvcli create --size 64M
	ledger put rpkv.pool solo 100 >/dev/null
	ledger verify rpkv.pool solo 100
	ledger put rpkv.pool solo 50 >/dev/null
	expect_failure 1 'write [0-9]+ is lost' ledger verify rpkv.pool solo 100
	expect_failure 1 'write [0-9]+ is lost' ledger verify rpkv.pool other 1
}

check put_then_get_in_an_empty_folder
check binary_value_returns_byte_for_byte
check deleted_key_is_not_found
check twenty_at_once_wait_their_turn
check killed_writer_loses_no_acknowledged_put
check ledger_notices_a_lost_or_stale_write
