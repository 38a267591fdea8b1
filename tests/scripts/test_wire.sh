#!/bin/bash
# kvbench wire as a user runs it. The guest has the case for rdma://.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"
# shellcheck source=tests/support/wire_listener.sh
source "$root/tests/support/wire_listener.sh"

# each_operation_over_shm WAIT
each_operation_over_shm() {
	start_wire_listener shm://socket --wait "$1"
	expect_output 'write,none read,none send,none apm,visibility gpspm,visibility' \
		wire_columns op,flush --op write,read,send,apm,gpspm --sizes 256 --wait "$1"
	expect_output 'send gpspm' wire_columns op --op send,gpspm --sizes 2M --depth 512 --wait "$1"
	stop_server
	[[ ! -e socket ]] || fail "the socket outlived its listener"
}

lists_make_a_row_for_each_combination() {
	start_wire_listener shm://socket
	expect_output '8,1,1 8,1,3 8,512,1 8,512,3 4096,1,1 4096,1,3 4096,512,1 4096,512,3' \
		wire_columns size,depth,threads --op gpspm --sizes 8,4K --depth 1,512 --threads 1,3
}

reads_and_runs_are_counted() {
	local operations reads
	start_wire_listener shm://socket
	IFS=, read -r operations reads <<<"$(wire_columns operations,reads --op gpspm --sizes 64 \
		--depth 512 --pattern rand --read-percent 25)"
	((reads * 100 > operations * 15 && reads * 100 < operations * 35)) ||
		fail "$reads of $operations were reads"
	operations=$(wire_columns operations --op apm --sizes 64 --flush-every 1009)
	((operations > 0 && operations % 1009 == 0)) || fail "$operations writes are no whole runs"
}

reports() {
	local name
	start_wire_listener shm://socket
	wire --op apm --sizes 64 >table
	grep -q 'on dram: .*visibility flush' table
	grep -q 't_typical\[usec\].*BW\[MiB/sec\] MsgRate\[Mpps\]' table
	expect_output '16 16' awk 'NR > 2 { printf "%s%d", (NR > 3 ? " " : ""), NF }' table
	wire --op apm --sizes 64,128 --json >json
	[[ $(tr -d '\n' <json) == '[{'*'}},{'*'}}]' ]]
	for name in size depth threads operations ops_per_second mib_per_second min mean max 50 99 \
		99.9 99.99 99.999 client_cpu_ns_per_op server_cpu_ns_per_op; do
		expect_output 2 grep -c "\"$name\":[0-9]" json
	done
}

tcp_offers_only_messages() {
	local op
	start_wire_listener tcp://127.0.0.1:0
	expect_output 'send,messages gpspm,messages' \
		wire_columns op,path --op send,gpspm --sizes 100K --depth 8
	for op in write read apm; do
		expect_failure 3 'only messages' wire --op "$op"
	done
	expect_failure 3 'only messages' wire --op gpspm --read-percent 50
}

ordinary_file_is_never_exposed() {
	local op
	need_disk
	mkdir disk
	start_wire_listener shm://socket --scratch disk/pool --size 64M
	expect_output messages,persistent wire_columns path,flush --op gpspm --sizes 4K --flush-every 4
	for op in write apm; do
		expect_failure 3 'ordinary file' wire --op "$op"
	done
	kill_server
	expect_output '' ls disk
}

pool_on_tmpfs() {
	need_tmpfs
	start_wire_listener shm://socket --scratch "$tmpfs/pool" --size 64M
	expect_output 'tmpfs,one-sided,visibility' wire_columns medium,path,flush --op apm --sizes 4K
	stop_server
}

huge_pages() {
	(($(awk '/^HugePages_Free/ { print $2 }' /proc/meminfo) > 0)) || skip "no huge page is free"
	start_wire_listener shm://socket --scratch huge --size 2M
	expect_output huge wire_columns medium --op apm --sizes 4K
}

a_store_is_never_scratch() {
	kvcli --store pool create --size 64M
	kvcli --store pool put a b
	expect_failure 3 'exists' kvbench wire --listen shm://socket --scratch pool
	start_tcp_server --pool pool
	expect_failure 3 'kvbench wire --listen' wire --op gpspm --timeout 2s
	expect_output b client get a
}

clients_share_a_listener() {
	local client clients=()
	start_wire_listener shm://socket --size 8M
	for client in 1 2 3 4; do
		wire --op gpspm --sizes 1K --threads 2 --time 100ms >"$client.out" &
		clients+=($!)
	done
	for client in "${clients[@]}"; do
		wait "$client"
	done
	expect_failure 3 'larger --size' wire --op apm --threads 9
	eventually wire --op apm --sizes 8 --span 8M
}

sigterm_ends_a_run() {
	local client status=0
	start_wire_listener shm://socket --wait busy
	wire --op write,gpspm --sizes 64 --wait busy --time 500ms >table 2>client.err &
	client=$!
	eventually test -s table
	stop_server
	wait "$client" || status=$?
	((status == 3)) || fail "the client ended with status $status"
}

only_the_right_secret_is_admitted() {
	require_secret
	start_wire_listener tcp://127.0.0.1:0
	expect_output send wire_columns op --op send --sizes 1
	expect_failure 3 'secret|auth' kvbench wire --connect "$address" --op send
}

wrong_usage() {
	address=shm://socket
	expect_failure 2 'either --listen' kvbench wire
	expect_failure 2 'goes with --connect' kvbench wire --listen "$address" --json
	expect_failure 2 'goes with --listen' wire --op apm --scratch dram
	expect_failure 2 'choose an --op' wire
	expect_failure 2 'unknown operation' wire --op apm,
	expect_failure 2 '1 to 512' wire --op apm --depth 1,513
	expect_failure 2 'multiples of 8' wire --op apm --sizes 8,9
	expect_failure 2 '64M' wire --op read --sizes 0
	expect_failure 2 'read-percent' wire --op send --read-percent 5
}

check each_operation_over_shm busy
check each_operation_over_shm sleep
check lists_make_a_row_for_each_combination
check reads_and_runs_are_counted
check reports
check tcp_offers_only_messages
check ordinary_file_is_never_exposed
check pool_on_tmpfs
check huge_pages
check a_store_is_never_scratch
check clients_share_a_listener
check sigterm_ends_a_run
check only_the_right_secret_is_admitted
check wrong_usage
