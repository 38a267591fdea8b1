#!/bin/bash
# kvserver over tcp://: starting, stopping, admission and crashes.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"

sigterm_stops_cleanly_and_frees_the_pool() {
	start_tcp_server --pool pool --size 64M
	client put a b
	client put --append c d
	stop_server
	expect_output b kvcli --store pool get a
	expect_output d kvcli --store pool get c
}

# Leaves `address` naming a port on which this case's server listened a moment ago.
start_and_stop_server() {
	start_tcp_server --pool pool --size 64M
	stop_server
}

client_waits_for_a_late_server() {
	local early
	start_and_stop_server
	kvcli --store "$address" --timeout 60s put a b &
	early=$!
	sleep 0.5
	is_alive "$early" || fail "the client did not wait"
	start_server --pool pool --listen "$address"
	wait "$early"
	expect_output b client get a
}

client_gives_up_at_its_deadline() {
	start_and_stop_server
	expect_failure 3 "${address#tcp://}" client --timeout 300ms put a b
}

held_pool_names_its_server() {
	start_tcp_server --pool pool --size 64M
	# A client that waited its turn would meet the outer limit.
	expect_failure 3 "$address" timeout --foreground 30 kvcli --store pool --timeout 2h get a
	expect_failure 3 "$address" timeout --foreground 30 kvserver --pool pool \
		--listen tcp://127.0.0.1:0
}

only_a_new_pool_is_announced() {
	start_tcp_server --pool pool --size 64M
	stop_server
	restart_server
	expect_output 'kvserver: created an empty pool at pool' cat server.err
}

# The service starts again after status 3, and not after 2.
address_that_is_not_up_is_no_wrong_usage() {
	local alone=(timeout 30 unshare --user --map-root-user --net)
	local server=(kvserver --pool pool --size 64M --no-auth)
	"${alone[@]}" true || skip "cannot make a network namespace"
	# Until it has an address, a namespace lets a socket bind to any.
	alone+=(bash -c 'ip link set lo up && exec "$@"' -)
	expect_failure 3 'ip address' "${alone[@]}" "${server[@]}" --listen tcp://192.0.2.1
	expect_failure 3 'ip address' "${alone[@]}" "${server[@]}" --metrics 192.0.2.1:9204
}

only_the_right_secret_is_admitted() {
	require_secret
	start_tcp_server --pool pool --size 64M
	client put a b
	echo "not the secret of this server" >wrong
	expect_failure 3 'secret|auth' kvcli --store "$address" --auth-file wrong put a c
	expect_failure 3 'secret|auth' kvcli --store "$address" put a c
	tr -d '\n' <secret >without_line_end
	expect_output b kvcli --store "$address" --auth-file without_line_end get a
}

workload_a_survives_sigkill() {
	start_tcp_server --pool pool --size 64M
	run_workload_a auto
	kill_server
	restart_server
	verify_workload_a
}

sigkill_under_load_loses_nothing() {
	start_tcp_server --pool pool --size 256M "${@:2}"
	kill_server_under_load auto "$1"
}

check sigterm_stops_cleanly_and_frees_the_pool
check client_waits_for_a_late_server
check client_gives_up_at_its_deadline
check held_pool_names_its_server
check only_a_new_pool_is_announced
check address_that_is_not_up_is_no_wrong_usage
check only_the_right_secret_is_admitted
check workload_a_survives_sigkill
check sigkill_under_load_loses_nothing put
check sigkill_under_load_loses_nothing append --threads 2
