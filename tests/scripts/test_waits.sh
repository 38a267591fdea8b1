#!/bin/bash
# Pending commits and the memory budget, in a real server. tests/redis/waits.py has the clients.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"

# serve POOL [OPTION OF KVSERVER]...: sets `port` for Redis clients, and `address` for kvcli.
serve() {
	start_tcp_server --size 64M --listen redis://127.0.0.1:0 --pool "$@"
	eventually grep -q redis:// server.out
	port=$(sed -nE 's|.*redis://[0-9.]+:([0-9]+).*|\1|p' server.out)
}

serve_on() {
	if [[ $1 == disk ]]; then
		need_disk
		serve pool "${@:2}"
	else
		need_tmpfs
		serve "$tmpfs/pool" "${@:2}"
	fi
}

serve_with_stalling_sync() {
	"${CC:-cc}" -shared -fPIC -D_GNU_SOURCE "$root/tests/redis/stall_sync.c" -o stall_sync.so
	LD_PRELOAD=$PWD/stall_sync.so serve_on disk "$@"
}

play() {
	/usr/bin/python3 -B "$root/tests/redis/$1.py" "$2" "$port" "${@:3}"
}

reads_go_on_while_a_sync_stalls() {
	serve_with_stalling_sync "$@"
	play waits reads_go_on "$address"
	stop_server
}

next_group_gathers_meanwhile() {
	serve_with_stalling_sync
	play waits next_group_gathers
}

expiry_is_marked_without_the_loop() {
	serve_with_stalling_sync
	play waits expiry_is_marked_aside
}

stopping_answers_the_pending_write() {
	serve_with_stalling_sync
	client put key old
	touch stall
	client put key new &
	eventually test -e stalled
	kill -TERM "$server"
	rm stalled
	wait $!
	wait "$server"
	expect_output new kvcli --store pool get key
}

pipelines_share_a_disk() {
	serve_on disk
	play waits full_queue_stalls_nobody
	play scenarios hot_key
	play scenarios contend 8 400
	play scenarios half_closed
}

late_readers_get_their_instant_within_the_budget() {
	serve_on "$1" --max-memory 32M
	play waits late_readers "$server"
	(($(stat_of "$address" cleaned_segments) > 100))
}

long_pipeline_does_not_stall() {
	serve_on tmpfs --max-memory 128M
	play waits long_pipeline "$server"
}

hoarder_is_dropped_and_others_go_on() {
	serve_on tmpfs --max-memory 32M
	play waits hoarder_is_dropped
	expect_output 1 grep -c 'did not read its replies, while memory was short' server.err
}

partial_requests_all_end() {
	serve_on "$1" --max-memory 32M
	play waits partial_requests_all_end "$server"
}

limits_hold_in_the_smallest_budget() {
	serve_on "$1" --max-memory 16M
	play scenarios limits
}

# BUDGET SCENE
within_budget() {
	serve_on tmpfs --max-memory "$1"
	play waits "$2"
}

bad_budget_is_refused() {
	expect_failure 2 'give 16M or more' kvserver --pool pool --size 64M --max-memory 512
	[[ ! -e pool ]]
	kvcli --store pool create --size 128M --max-value 4M
	expect_failure 2 'at least 32M' kvserver --pool pool --listen tcp://127.0.0.1:0 --max-memory 16M
}

check reads_go_on_while_a_sync_stalls
check reads_go_on_while_a_sync_stalls --threads 3
check next_group_gathers_meanwhile
check expiry_is_marked_without_the_loop
check stopping_answers_the_pending_write
check pipelines_share_a_disk
for medium in tmpfs disk; do
	check late_readers_get_their_instant_within_the_budget "$medium"
	check partial_requests_all_end "$medium"
	check limits_hold_in_the_smallest_budget "$medium"
done
check long_pipeline_does_not_stall
check hoarder_is_dropped_and_others_go_on
check within_budget 16M paced_swaps_all_end
check within_budget 16M crowd_leaves_room
check within_budget 32M slow_reader_stops_no_writer
check within_budget 64M half_the_budget_is_piped
check within_budget 32M small_holder_outlasts_hoarder
check bad_budget_is_refused
