#!/bin/bash
# ofi:// on libfabric's tcp provider. The verbs provider's cases are in guest/rdma-cases.sh.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"

start_ofi_server() {
	need_ofi
	need_tmpfs
	start_server --listen ofi://127.0.0.1:0 --pool "$tmpfs/pool" --size 64M "$@"
}

transport_suite() {
	need_ofi
	CMOCKA_MESSAGE_OUTPUT=TAP test_transport ofi://127.0.0.1:0 | sed '/^ok /d'
}

# client_suite METHOD READS [OPTION OF KVSERVER]...
client_suite() {
	require_secret
	start_ofi_server "${@:3}"
	run_client_suite "$address" "$1" "$2"
	stop_server
}

sigkill_under_load_loses_nothing() {
	start_ofi_server
	kill_server_under_load gpspm put
}

software_provider_offers_no_apm() {
	start_ofi_server --direct-write-to-pmem
	client put a b
	expect_failure 3 'flush nothing' client --method apm put a c
	expect_output b client get a
}

libfabric_is_loaded_on_demand_and_changes_nothing() {
	local tcp_address
	need_ofi
	start_tcp_server --pool other --size 64M
	tcp_address=$address
	client put a b
	expect_output 0 awk '/libfabric/ { n++ } END { print n + 0 }' "/proc/$server/maps"
	readelf --dynamic "$BUILD"/bin/* "$BUILD/lib/librpkv.so" >needed
	expect_output 0 awk '/libfabric/ { n++ } END { print n + 0 }' needed
	start_ofi_server
	grep -q libfabric "/proc/$server/maps"
	ofi_loading "$tcp_address" "$address"
	stop_server
}

broken_libfabric_stops_only_ofi() {
	need_ofi
	: >libfabric.so.1
	export LD_LIBRARY_PATH=$PWD
	start_tcp_server --pool pool --size 64M
	client put a b
	expect_output b client get a
	expect_failure 3 'install libfabric1' kvcli --store "ofi://${address#*//}" get a
}

check transport_suite
check client_suite auto served
check client_suite gpspm one-sided --threads 2
check_variant client_suite gpspm served --threads 2
check sigkill_under_load_loses_nothing
check software_provider_offers_no_apm
check libfabric_is_loaded_on_demand_and_changes_nothing
check broken_libfabric_stops_only_ofi
