#!/bin/bash
# Clients and servers of release 1.0 with this build's. The RDMA cases are in guest/releases.sh.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"
# shellcheck source=tests/release/mixed.sh
source "$root/tests/release/mixed.sh"

"$root/tests/release/build-1.0.sh" || exit

# released_suite_passes_on_this_server LISTENER METHOD READS
released_suite_passes_on_this_server() {
	serve this "$1" secret
	RPKV_TEST_DIVISOR=4 from 1.0 run_client_suite "$address" "$2" "$3"
	stop_server
}

# The released suite's own objects, linked with this library. It takes the same arguments.
this_library_passes_it_on_a_released_server() {
	local objects=$BUILD/release-1.0/build/obj libraries
	serve 1.0 "$1" secret
	read -ra libraries < <(sed -n 's/^LIBS = //p' "$root/Makefile")
	cc -pthread "$objects"/tests/client/*.o "$objects/test-support.a" "$BUILD/obj/internal.a" \
		"${libraries[@]}" -lcmocka -lm -o test_client
	RPKV_TEST_DIVISOR=4 PATH=$PWD:$PATH run_client_suite "$address" "$2" "$3"
	stop_server
}

# It has mapped the pool before the growth, and the front is full of others' keys by the end.
released_writer_outlives_a_growth() {
	local writer filling=(-p recordcount=800 -p fieldcount=1 -p fieldlength=100000 --verify)
	serve this "$1" open 1.0
	"$(from 1.0 command -v ledger)" append "$address" steady 3000 --method "$2" --stop-after 100 >acks &
	writer=$!
	eventually is_stopped "$writer"
	client history 4M
	client grow 160M
	kvbench load --store "$address" "${filling[@]}" >report
	kill -CONT "$writer"
	wait "$writer"
	from 1.0 eventually ledger verify "$address" steady 3000
	from 1.0 kvbench run --store "$address" "${filling[@]}" --workload a --method "$2" --reads one-sided >report
	expect_report report 'Swept, 800$'
	stop_server
	expect_failure 3 'format 2' from 1.0 kvcli --store "$mixed_pool" check
}

new_calls_name_a_released_server() {
	serve 1.0 tcp open
	client put key value
	expect_output key client keys k
	expect_failure 3 'upgrade it' client scan
	expect_failure 3 'upgrade it' client follow
	expect_failure 3 'upgrade it' client grow 1G
}

check released_writer_outlives_a_growth shm apm
check released_writer_outlives_a_growth ofi gpspm
check new_calls_name_a_released_server
for release in 1.0 this; do
	for listener in tcp shm ofi; do
		check client_works_with_the_other_server "$release" "$listener" open
	done
	check writer_outlives_upgrade_and_downgrade "$release" shm apm
	check writer_outlives_upgrade_and_downgrade "$release" ofi gpspm
done
for suite in released_suite_passes_on_this_server this_library_passes_it_on_a_released_server; do
	check "$suite" tcp auto auto
	check "$suite" shm apm one-sided
	check "$suite" ofi gpspm one-sided
done
check own_buffers_work_with_a_released_server tcp auto auto
check own_buffers_work_with_a_released_server shm apm one-sided
check own_buffers_work_with_a_released_server ofi gpspm one-sided
check killed_servers_pool_opens_in_1.0 shm apm
check killed_servers_pool_opens_in_1.0 shm gpspm
check killed_servers_pool_opens_in_1.0 ofi gpspm
