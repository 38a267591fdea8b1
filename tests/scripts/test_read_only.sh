#!/bin/bash
# Reading a pool without changing a byte of it.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"
# shellcheck source=tests/support/kvcli.sh
source "$(dirname "$0")/../support/kvcli.sh"

filled_pool() {
	empty_store embedded
	numbered_records 100 >records
	client load records
	client put mortal 1 --ttl 1ms
	sleep 0.01
}

# read_every_way COMMAND...: it runs kvcli on the pool.
read_every_way() {
	"$@" check
	expect_output value-000007 "$@" get key-000007
	expect_failure 1 'not found' "$@" get mortal
	"$@" keys | wc -l | grep -qx 100
	"$@" dump | LC_ALL=C sort | cmp - records
	"$@" stats | grep -qx 'read_only: true'
	"$@" copy copies/restored
	sorted_dump copies/restored | cmp - records
}

the_option_changes_no_byte_and_refuses_writes() {
	filled_pool
	mkdir copies
	cp pool before
	read_every_way client --read-only
	expect_failure 3 'opened read-only' client --read-only put k v
	expect_failure 3 'opened read-only' client --read-only del key-000001
	expect_messages 3 client --read-only load records
	expect_failure 2 read-only kvcli -s new --read-only create
	expect_failure 3 'no pool' kvcli -s new --read-only put k v
	cmp pool before
}

check_dump_and_copy_change_no_clean_pool() {
	filled_pool
	cp pool before
	client check
	client dump >/dev/null
	client copy backup
	cmp pool before
}

a_pool_that_a_crash_left_is_read_whole_and_recovered_only_if_allowed() {
	empty_store served
	client put k v
	kill_server
	cp pool before
	expect_output v kvcli -s pool --read-only get k
	kvcli -s pool --read-only check
	cmp pool before
	kvcli -s pool check
	! cmp -s pool before || fail "check did not recover the pool"
}

reading_takes_no_memory_of_the_pools_size() {
	kvcli -s pool create --size 1G
	kvcli -s pool put k v
	prlimit --data=900000000 kvcli -s pool check
}

mode_444_is_enough() {
	local as_user=()
	filled_pool
	mkdir -m 777 copies
	chmod 444 pool
	chmod 755 . ..
	cp "$BUILD/bin/kvcli" .
	((EUID != 0)) || as_user=(setpriv --reuid 65534 --regid 65534 --clear-groups)
	read_every_way "${as_user[@]}" ./kvcli -s pool
	expect_failure 3 'open it read-only' "${as_user[@]}" ./kvcli -s pool put k v
}

on_read_only_mount() {
	unshare -rm bash -c 'mount --bind -o ro volume volume && exec "$@"' - "$@"
}

so_is_a_read_only_mount() {
	filled_pool
	mkdir copies volume
	mv pool volume
	on_read_only_mount true 2>/dev/null || skip "no mount namespace can be made"
	read_every_way on_read_only_mount kvcli -s volume/pool
}

# The dump stalls on its pipe, and so holds the pool.
readers_share_a_pool_and_keep_writers_out() {
	empty_store embedded
	numbered_records 3000 1000 | client load
	exec 9< <(client dump)
	read -r _ <&9
	client --timeout 1ms check
	client --timeout 1ms --read-only get key-000007 >/dev/null
	expect_failure 3 'held by another' client --timeout 100ms put k v
	cat <&9 >/dev/null
	client put k v
	start_tcp_server --pool pool
	expect_failure 3 'held by a server' kvcli -s pool check
}

# check_finds_what_would_stop_a_writer OFFSET
check_finds_what_would_stop_a_writer() {
	filled_pool
	printf 'damage' | dd of=pool bs=1 seek="$1" conv=notrunc status=none
	expect_failure 3 salvage client put k v
	expect_failure 3 salvage client check
}

check the_option_changes_no_byte_and_refuses_writes
check check_dump_and_copy_change_no_clean_pool
check a_pool_that_a_crash_left_is_read_whole_and_recovered_only_if_allowed
check reading_takes_no_memory_of_the_pools_size
check mode_444_is_enough
check so_is_a_read_only_mount
check readers_share_a_pool_and_keep_writers_out
for offset in 40 5000 9000; do
	check check_finds_what_would_stop_a_writer "$offset"
done
