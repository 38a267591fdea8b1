#!/bin/bash
# The cases that need an RDMA device. The pool is the guest's DAX device, or else on tmpfs.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"
# shellcheck source=tests/guest/wire.sh
source "$root/tests/guest/wire.sh"
# shellcheck source=tests/guest/devices.sh
source "$root/tests/guest/devices.sh"
# shellcheck source=tests/support/wire_listener.sh
source "$root/tests/support/wire_listener.sh"

listener=rdma://${RPKV_RDMA_HOST:?}:7301

# Sets `pool` to an empty one.
make_pool() {
	if [[ -n ${RPKV_GUEST_DAX:-} ]]; then
		pool=$RPKV_GUEST_DAX
		daxio --zero --output "$pool" --len 2M 2>/dev/null
	else
		need_tmpfs
		pool=$tmpfs/pool
	fi
	kvcli --store "$pool" create
}

start_rdma_server() {
	make_pool
	require_secret
	start_server --pool "$pool" --listen "$listener" "$@"
}

need_guest() {
	[[ -n ${RPKV_GUEST_DAX:-} ]] || skip "it runs only in the guest"
}

transport_suite() {
	CMOCKA_MESSAGE_OUTPUT=TAP test_transport "rdma://$RPKV_RDMA_HOST:7300" | sed '/^ok /d'
}

# client_suite METHOD [READS]
client_suite() {
	start_rdma_server --direct-write-to-pmem
	run_client_suite "$address" "$@"
	stop_server
}

outage_suite() {
	make_pool
	require_secret
	CMOCKA_MESSAGE_OUTPUT=TAP test_outage "$listener" "$pool" "${auth[@]:1}" | sed '/^ok /d'
}

histories_are_linearizable() {
	CMOCKA_MESSAGE_OUTPUT=TAP test_histories "rdma://$RPKV_RDMA_HOST:7304" | sed '/^ok /d'
}

# workload_a_survives_sigkill METHOD PATH: PATH is the report's name for one-sided writes.
workload_a_survives_sigkill() {
	start_rdma_server --direct-write-to-pmem
	run_workload_a "$1"
	expect_report load.report "$2, 1000$"
	expect_report run.report "$2, [1-9]"
	kill_server
	restart_server
	verify_workload_a
}

sigkill_under_load_loses_nothing() {
	start_rdma_server --direct-write-to-pmem
	kill_server_under_load "$1" "$2"
}

append_needs_no_server_cpu() {
	local writer
	start_rdma_server --direct-write-to-pmem
	# The first append obtains a lease. Then the writer stops itself, and again after the last.
	ledger append "$address" solo 41 --method apm "${auth[@]}" --stop-after 1 --stop-after 41 \
		>acks &
	writer=$!
	eventually is_stopped "$writer"
	kill -STOP "$server"
	eventually is_stopped "$server"
	kill -CONT "$writer"
	eventually has_logged acks 41 "$writer"
	is_stopped "$server"
	kill_server
	kill_now "$writer"
	restart_server
	ledger verify "$address" solo 41 "${auth[@]}"
}

# The writer goes round the pool three times.
segments_are_registered_once() {
	local segments registered
	need_guest
	need_tmpfs
	require_secret
	start_server --pool "$tmpfs/pool" --size 64M --listen "$listener" --direct-write-to-pmem \
		--metrics 127.0.0.1:7390
	kvbench run --store "$address" "${auth[@]}" --method apm --append --depth 8 \
		-p recordcount=20 -p operationcount=700 -p readproportion=0 -p updateproportion=1 \
		-p fieldcount=1 -p fieldlength=250000 >run.report
	registered=$(curl -fsS http://127.0.0.1:7390/metrics |
		sed -n 's/^rpkv_memory_registrations_total //p')
	segments=$(stat_of "$address" segments)
	(($(stat_of "$address" cleaned_segments) > 2 * segments))
	((registered > 0 && registered <= segments)) ||
		fail "$registered registrations for $segments segments"
	stop_server
}

apm_needs_the_operators_word() {
	start_rdma_server
	client put a b
	expect_failure 3 'direct-write-to-pmem' client --method apm put a c
	expect_output b client get a
}

a_reader_gets_no_access_to_memory() {
	head -c 24 /dev/urandom | base64 >reader
	start_rdma_server --read-auth-file reader --direct-write-to-pmem
	client put key value
	local auth=(--auth-file reader)
	expect_output value client get key
	expect_failure 3 'may only read' client --method gpspm put key other
	expect_failure 3 'may only read' client --method apm put key other
	expect_failure 3 'one-sided' client --reads one-sided get key
	client clients | grep -E ' lqpn:[1-9][0-9]* +read '
}

only_the_right_secret_is_admitted() {
	start_rdma_server
	client put a b
	echo "not the secret of this server" >wrong
	expect_failure 3 'secret|auth' kvcli --store "$address" --auth-file wrong --timeout 3s put a c
	expect_output b client get a
}

open_listener_must_be_asked_for() {
	need_guest
	make_pool
	expect_failure 2 'auth' timeout --foreground 30 kvserver --pool "$pool" --listen "$listener"
	start_server --pool "$pool" --listen "$listener" --no-auth
	client put a b
	expect_output b client get a
}

dax_device_is_never_formatted_twice() {
	need_guest
	make_pool
	kvcli --store "$pool" --method apm put a b
	expect_failure 3 'daxio|pmempool' kvcli --store "$pool" create
	expect_output b kvcli --store "$pool" get a
	expect_output power-loss stat_of "$pool" survives
}

wire_benchmark_runs_each_operation() {
	local scratch=${RPKV_GUEST_DAX:-dram}
	[[ $scratch == dram ]] || daxio --zero --output "$scratch" --len 2M 2>/dev/null
	require_secret
	start_wire_listener "rdma://$RPKV_RDMA_HOST:7320" --scratch "$scratch"
	expect_output 'write read send gpspm' \
		wire_columns op --op write,read,send,gpspm --sizes 72K --depth 4 --span 256K
	[[ $scratch == dram ]] || expect_failure 3 'direct-write-to-pmem' wire --op apm
	stop_server
	# The device is free again.
	start_wire_listener "$address" --scratch "$scratch" --direct-write-to-pmem
	expect_output apm wire_columns op --op apm --sizes 64 --depth 512 --read-percent 30 --span 64K
	stop_server
}

ofi_transport_suite() {
	need_ofi
	FI_PROVIDER=verbs CMOCKA_MESSAGE_OUTPUT=TAP test_transport "ofi://$RPKV_RDMA_HOST:7302" |
		sed '/^ok /d'
}

# ofi_client_suite METHOD READS
ofi_client_suite() {
	need_ofi
	need_tmpfs
	require_secret
	start_server --pool "$tmpfs/pool" --size 64M --listen "ofi://$RPKV_RDMA_HOST:7303" \
		--direct-write-to-pmem
	# Only verbs offers APM, so this also shows which provider was chosen.
	[[ $(client stats --json) == *'"apm"'* ]]
	run_client_suite "$address" "$1" "$2"
	stop_server
}

# Makes `kvserver`, for start_server, and `kvbench` run as nobody under Debian's default limit.
drop_privileges() {
	as_nobody=(prlimit --memlock=$((8 << 20)) setpriv --reuid 65534 --regid 65534 --clear-groups)
	need_tmpfs
	cd "$tmpfs" || exit
	require_secret
	chown -R 65534 .
	# shellcheck disable=SC2317 # the helpers call them
	{
		kvserver() { exec "${as_nobody[@]}" kvserver "$@"; }
		kvbench() { "${as_nobody[@]}" kvbench "$@"; }
	}
}

# expect_findings PATTERN...: each is a whole line of the doctor's `report`.
expect_findings() {
	local pattern
	for pattern; do
		grep -qxE " *$pattern" report || fail "no /$pattern/ in: $(<report)"
	done
}

doctor_reports_the_devices() {
	need_guest
	make_pool
	kvcli --store "$pool" doctor >report
	expect_findings 'ok +rxe0 port 1 is ACTIVE: Ethernet, in software' \
		'ok +rdma://192.0.2.1 on d0' 'ok +/dev/infiniband/uverbs0 is accessible' \
		'ok +verbs providers:.* rxe .*' 'ok +there is no limit' \
		'ok +/dev/dax0.0: device DAX of [0-9.]+ MiB, in an NVDIMM region' \
		'lack +region0 names no known persistence domain.*' \
		'ok +medium: devdax' 'ok +survives: power-loss' 'ok +methods: apm gpspm'
	require_secret
	start_server --pool "$pool" --listen "$listener"
	kvcli --store "$pool" doctor >report
	expect_findings "note +$pool is held by a server; use its address, $listener, or stop it"
	client doctor --timeout 60s >report
	expect_findings 'ok +methods: gpspm' 'note +.*APM is not on offer: .*--direct-write-to-pmem.*'
	stop_server
	drop_privileges
	"${as_nobody[@]}" kvcli --store "$pool" doctor >report
	expect_findings 'ok +rdma://192.0.2.1 on d0' 'lack +this user may not use /dev/dax0.0' \
		'lack +this user cannot open it: Permission denied' 'ok +survives: power-loss' \
		'lack +the limit is 8 MiB, without CAP_IPC_LOCK.*' 'lack +.* for bad blocks.*'
	# Each of the two remedies is needed, and together they are enough.
	chown 65534 "$pool"
	expect_failure 3 'bad blocks; let this user read' "${as_nobody[@]}" kvcli --store "$pool" put a b
	chmod o+r /sys/bus/nd/devices/*/resource
	"${as_nobody[@]}" kvcli --store "$pool" put a b
	"${as_nobody[@]}" kvcli --store "$pool" doctor >report
	expect_output 0 awk '/lack +this user/ { n++ } END { print n + 0 }' report
	chmod o-r /sys/bus/nd/devices/*/resource
	chown 0 "$pool"
}

# Each handle asks for a lease as it connects, and six of those would leave no room for the rest.
default_locked_memory_serves_many_clients() {
	need_guest
	drop_privileges
	start_server --pool pool --size 128M --listen "$listener" --direct-write-to-pmem
	kvbench load --store "$address" "${auth[@]}" --workload a -threads 40 \
		-p recordcount=200 -p fieldlength=500 >load.report
	expect_report load.report '^\[INSERT\], Return=OK, 200$'
	expect_report load.report 'gpspm_messages, [1-9]'
	expect_failure 3 'one-sided reads.*ulimit -l' client --reads one-sided get a
	expect_output 200 stat_of "$address" keys
	expect_output 1 grep -c 'by messages.*ulimit -l' server.err
	expect_output 0 awk '/refused a client/ { n++ } END { print n + 0 }' server.err
	stop_server
}

# With any other method, kvcli would take a lease of its own.
has_leases() {
	[[ $(client --method gpspm stats --json) =~ \"client_leases\":\ *$1[,}] ]]
}

# Both writers are stopped, and hold a lease. The packets for one of them are then dropped.
vanished_client_is_found_and_stopped_one_is_kept() {
	local stopped vanished
	need_guest
	need_tmpfs
	require_secret
	lay_wire
	start_server --pool "$tmpfs/pool" --size 64M --direct-write-to-pmem \
		--listen "rdma://$RPKV_RDMA_HOST:7310" --listen "rdma://$wired_host:7311"
	address=rdma://$RPKV_RDMA_HOST:7310
	ledger append "$address" stopped 20 --method apm "${auth[@]}" --stop-after 10 >stopped.acks &
	stopped=$!
	eventually is_stopped "$stopped"
	ledger append "rdma://$wired_host:7311" vanished 20 --method apm "${auth[@]}" \
		--stop-after 10 >vanished.acks &
	vanished=$!
	eventually is_stopped "$vanished"
	has_leases 2
	cut_wire
	# Asking is costly here, and the answer cannot change before the first probe has timed out.
	sleep 25
	eventually has_leases 1
	ledger verify "$address" vanished 10 "${auth[@]}"
	# Only the writer that kept its connection and its lease can finish without the server.
	kill -STOP "$server"
	kill -CONT "$stopped"
	wait "$stopped"
	kill -CONT "$server"
	ledger verify "$address" stopped 20 "${auth[@]}"
	stop_server
}

# It mostly waits, so it runs beside the others.
meanwhile=$(mktemp) || exit
check vanished_client_is_found_and_stopped_one_is_kept >"$meanwhile" &
check transport_suite
check ofi_transport_suite
check client_suite auto
check_variant client_suite apm one-sided
check_variant client_suite gpspm
check_variant ofi_client_suite apm one-sided
check_variant ofi_client_suite gpspm served
check workload_a_survives_sigkill apm apm_puts
check_variant workload_a_survives_sigkill gpspm gpspm_writes
check sigkill_under_load_loses_nothing apm put
check sigkill_under_load_loses_nothing apm append
check sigkill_under_load_loses_nothing gpspm put
check append_needs_no_server_cpu
check segments_are_registered_once
check outage_suite
check_variant histories_are_linearizable
check default_locked_memory_serves_many_clients
check native_flush_writes_back_a_whole_put
check tmpfs_pool_takes_apm
check apm_needs_the_operators_word
check only_the_right_secret_is_admitted
check a_reader_gets_no_access_to_memory
check open_listener_must_be_asked_for
check dax_device_is_never_formatted_twice
check doctor_reports_the_devices
check wire_benchmark_runs_each_operation
"$root/tests/guest/releases.sh" || echo "not ok - releases.sh ended with status $?"
wait
cat "$meanwhile"
rm "$meanwhile"
# It takes the DAX device apart, so it comes last.
"$root/tests/guest/shutdown-cases.sh"
