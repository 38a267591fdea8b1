#!/bin/bash
# What operators do to a pool's file: link it, replace it, remove it, cut it, fill it, restore it.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"
# shellcheck source=tests/support/kvcli.sh
source "$(dirname "$0")/../support/kvcli.sh"

# a_waiter_gets_the_pool_that_is_there_at_its_turn copy|cp
a_waiter_gets_the_pool_that_is_there_at_its_turn() {
	local waiter
	empty_store embedded
	client put k v
	if [[ $1 == copy ]]; then client copy new --size 128M; else cp pool new; fi
	exec 9<pool
	flock 9
	client put waiter 1 9<&- &
	waiter=$!
	sleep 0.3
	mv new pool
	exec 9<&-
	wait "$waiter"
	expect_output 1 client get waiter
	client check
}

links_are_followed_or_named() {
	mkdir volume
	ln -s volume/pool link
	expect_failure 3 'link to volume/pool' kvserver --pool link --size 64M --listen tcp://127.0.0.1:0
	for command in 'put k v' 'get k' create; do
		# shellcheck disable=SC2086 # a command has words
		expect_failure 3 'link to volume/pool' kvcli -s link $command
	done
	kvcli -s volume/pool create --size 64M
	kvcli -s link put k v
	expect_output v kvcli -s volume/pool get k
	ln -s volume/none nowhere
	expect_failure 3 'link to volume/none' kvcli -s link copy nowhere
}

# serve_on disk|tmpfs: sets `pool`. Clients come by shm://, which maps it.
serve_on() {
	pool=$PWD/pool
	if [[ $1 == tmpfs ]]; then
		need_tmpfs
		pool=$tmpfs/pool
	fi
	kvcli -s "$pool" create --size 64M
	numbered_records 3000 5000 | kvcli -s "$pool" load
	cp "$pool" "$pool.backup"
	start_server --pool "$pool" --listen "shm://$PWD/socket" --threads 2
	client put early 1
}

expect_read_only() {
	PATIENCE_SECONDS=20 eventually grep -q "now read-only.*$1" server.err
	expect_failure 3 "$1" client put late 1
	expect_failure 3 "$1" client put late 1 --append
	expect_output true stat_of "$address" read_only
}

a_removed_pool_turns_read_only_and_can_be_saved() {
	serve_on "$1"
	rm "$pool"
	expect_read_only removed
	expect_output process-crash stat_of "$address" survives
	client copy saved
	expect_output 1 kvcli -s saved get early
	stop_server
}

a_pool_that_another_displaces_turns_read_only() {
	serve_on disk
	mv pool old
	eventually grep -q 'was moved' server.err
	client put early 2
	mv pool.backup pool
	expect_read_only replaced
	stop_server
	expect_output 2 kvcli -s old get early
}

# a_backup_that_is_copied_over_it_stays_whole MEDIUM closed|served
a_backup_that_is_copied_over_it_stays_whole() {
	serve_on "$1"
	if [[ $2 == served ]]; then
		cp "$pool" "$pool.backup"
		client put later 1
		sleep 0.2
	fi
	kill -STOP "$server"
	eventually is_stopped "$server"
	cp "$pool.backup" "$pool"
	kill -CONT "$server"
	expect_read_only replaced
	stop_server
	cmp "$pool" "$pool.backup"
}

# a_pool_that_is_cut_short_kills_nobody MEDIUM SIZE
a_pool_that_is_cut_short_kills_nobody() {
	serve_on "$1"
	sleep 0.3
	truncate -s "$2" "$pool"
	expect_failure 3 damaged client get key-002999
	expect_failure 3 damaged client get key-002999 --reads served
	expect_read_only 'cut short'
	expect_messages 3 client dump
	expect_messages 3 client check
	truncate -s 0 "$pool"
	sleep 0.1
	expect_failure 3 damaged client get key-000000
	stop_server
}

# The appender needs no server, so it must lose its lease.
appends_to_a_removed_pool_end() {
	local appender status=0
	serve_on tmpfs
	timeout 60 ledger append "$address" writer 1000000000 --method apm >log 2>ledger.err &
	appender=$!
	eventually test -s log
	rm "$pool"
	wait "$appender" || status=$?
	((status != 0 && status != 124)) || fail "the appender ended with status $status"
	! grep -q full ledger.err || fail "it went on until the pool was full"
	stop_server
}

the_server_tells_of_an_ignored_size_and_of_a_full_pool() {
	kvcli -s pool create --size 64M
	start_tcp_server --pool pool --size 64M
	stop_server
	expect_output '' cat server.err
	start_tcp_server --pool pool --size 1G
	grep -q 'ignored --size.*64M' server.err
	numbered_records 200 500000 >records
	expect_messages 3 client load records
	expect_messages 3 client load records
	eventually grep -q 'pool is full' server.err
	expect_output 1 grep -c 'pool is full' server.err
}

version_of() {
	kvcli -s "$1" get k --json | grep -oE '"version":[0-9]+' | cut -d: -f2
}

a_restore_repeats_no_version() {
	local way last
	kvcli -s pool put k one
	kvcli -s pool copy backup
	for way in 'kvcli -s backup copy pool' 'cp backup pool' 'kvcli -s backup copy pool --salvage' \
		'kvcli -s backup dump | kvcli -s pool load' 'kvcli -s backup copy pool'; do
		kvcli -s pool put k two
		last=$(version_of pool)
		rm pool
		eval "$way"
		kvcli -s pool put k three
		(($(version_of pool) > last)) || fail "after $way: $(version_of pool), and before: $last"
	done
}

# under_limit OPTION FIRST STEP LAST: every failure names the lack, and at last all succeeds.
under_limit() {
	local limit command status
	kvcli -s pool create --size 64M
	kvcli -s pool put k v
	for limit in $(seq "${@:2}"); do
		for command in 'put k v' check 'copy new' 'copy new --salvage'; do
			status=0
			rm -f new
			# shellcheck disable=SC2086 # a command has words
			prlimit "$1=$limit" kvcli -s pool $command >/dev/null 2>err || status=$?
			((status == 0)) || grep -q 'loading shared libraries' err ||
				{ ((status == 3)) && grep -qE 'ulimit|out of memory' err && ! grep -qE 'damage|salvage' err; } ||
				fail "$command under $1=$limit: status $status: $(<err)"
		done
	done
	((status == 0)) || fail "it never had enough: $(<err)"
	expect_output '' find . -name '*.partial'
}

check a_waiter_gets_the_pool_that_is_there_at_its_turn copy
check a_waiter_gets_the_pool_that_is_there_at_its_turn cp
check links_are_followed_or_named
check a_pool_that_another_displaces_turns_read_only
for medium in disk tmpfs; do
	check a_removed_pool_turns_read_only_and_can_be_saved "$medium"
	check a_backup_that_is_copied_over_it_stays_whole "$medium" closed
	check a_backup_that_is_copied_over_it_stays_whole "$medium" served
	check a_pool_that_is_cut_short_kills_nobody "$medium" 10M
done
check a_pool_that_is_cut_short_kills_nobody tmpfs 0
check appends_to_a_removed_pool_end
check the_server_tells_of_an_ignored_size_and_of_a_full_pool
check a_restore_repeats_no_version
check under_limit --as 10000000 9000000 400000000
check under_limit --data 1000000 7000000 300000000
check under_limit --nofile 4 1 16
