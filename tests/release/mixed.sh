# shellcheck shell=bash disable=SC2154 # the helpers in tests/support own those variables
# Release 1.0 beside this build: the cases that the host and the guest share. A RELEASE is `1.0`
# or `this`, and a LISTENER is a scheme or an address.

released=$BUILD/tests/1.0

# from RELEASE COMMAND...: the command, which may be a function, finds that release's programs.
from() {
	local PATH=$PATH
	[[ $1 == this ]] || PATH=$released:$PATH
	"${@:2}"
}

other_than() {
	if [[ $1 == this ]]; then echo 1.0; else echo this; fi
}

need_1.0() {
	[[ -x $released/every_path ]] ||
		skip "release 1.0 is not built: it needs the repository's history (git fetch --unshallow)"
}

# serve RELEASE LISTENER secret|open [MAKER]: on a new pool, which the release MAKER makes.
serve() {
	local listener=$2 open=() size=(--size 64M)
	need_1.0
	need_tmpfs
	[[ $listener != ofi* ]] || need_ofi
	case $listener in
	shm) listener=shm://$tmpfs/socket ;;
	tcp | ofi) listener=$listener://127.0.0.1:0 ;;
	esac
	if [[ $3 == secret ]]; then require_secret; else open=(--no-auth); fi
	mixed_pool=$tmpfs/pool
	# Where the flush is native, release 1.0 can write one-sided only to persistent memory.
	if [[ $listener == rdma* ]] && has_native_flush; then
		mixed_pool=${RPKV_GUEST_DAX:-} size=()
		[[ -n $mixed_pool ]] || skip "with a native flush this needs the guest's DAX device"
		daxio --zero --output "$mixed_pool" --len 2M 2>/dev/null
	fi
	from "${4:-$1}" kvcli --store "$mixed_pool" create "${size[@]}"
	from "$1" start_server --pool "$mixed_pool" --listen "$listener" --direct-write-to-pmem "${open[@]}"
	[[ $(readlink "/proc/$server/exe") -ef $(from "$1" command -v kvserver) ]]
}

# client_works_with_the_other_server RELEASE LISTENER secret|open
client_works_with_the_other_server() {
	serve "$(other_than "$1")" "$2" "$3"
	# Otherwise every_path would leave APM out. Over ofi://, this shows that verbs was chosen.
	[[ $2 == tcp || $2 == ofi || $(from "$1" client stats --json) == *'"apm"'* ]]
	CMOCKA_MESSAGE_OUTPUT=TAP from "$1" every_path "$address" "${auth[@]:1}" | sed '/^ok /d'
	stop_server
}

# own_buffers_work_with_a_released_server LISTENER METHOD READS: 1.0 has no such calls.
own_buffers_work_with_a_released_server() {
	local options=(--own-buffers --verify --workload a -p recordcount=20 -p fieldlength=7000
		--method "$2" --reads "$3")
	serve 1.0 "$1" open
	kvbench load --store "$address" "${options[@]}" >report
	kvbench run --store "$address" "${options[@]}" --depth 8 --append \
		-p operationcount=$((600 / ${RPKV_TEST_DIVISOR:-1})) >report
	expect_report report 'Swept, 20$'
}

# Replaces the server by one of that release, at the same address.
change_server() {
	kill_server
	from "$1" start_server --pool "$mixed_pool" --listen "$address" "${server_arguments[@]:4}"
}

# writer_outlives_upgrade_and_downgrade RELEASE LISTENER METHOD: it holds a lease at each change.
writer_outlives_upgrade_and_downgrade() {
	local writer
	serve 1.0 "$2" secret
	"$(from "$1" command -v ledger)" append "$address" steady 300 --method "$3" "${auth[@]}" \
		--stop-after 100 --stop-after 200 >acks &
	writer=$!
	eventually is_stopped "$writer"
	change_server this
	kill -CONT "$writer"
	eventually has_logged acks 200 "$writer"
	eventually is_stopped "$writer"
	change_server 1.0
	kill -CONT "$writer"
	wait "$writer"
	from 1.0 eventually ledger verify "$address" steady 300 "${auth[@]}"
	from 1.0 client check
}

# killed_servers_pool_opens_in_1.0 LISTENER METHOD: kvbench is changing leases at the kill.
killed_servers_pool_opens_in_1.0() {
	local busy writer divisor=${RPKV_TEST_DIVISOR:-1}
	local records=(--verify -p recordcount=20 -p fieldcount=1 -p fieldlength=100000)
	local appends=(--method "$2" --append --depth 4 -p readproportion=0)
	serve this "$1" open 1.0
	kvbench load --store "$address" "${records[@]}" "${appends[@]}" >report
	expect_report report '(apm_appends|gpspm_writes), [1-9]'
	# Undivided, this fills the pool twice, so the cleaner is at work too.
	kvbench run --store "$address" "${records[@]}" "${appends[@]}" \
		-p operationcount=$((1600 / divisor / divisor)) >report
	kvbench run --store "$address" "${records[@]}" "${appends[@]}" -s -p maxexecutiontime=600 \
		>report 2>progress &
	busy=$!
	eventually test -s progress
	ledger append "$address" steady 200 --method "$2" --stop-after 100 >acks &
	writer=$!
	eventually is_stopped "$writer"
	is_alive "$busy"
	kill_server
	kill_now "$busy"
	kill_now "$writer"

	from 1.0 start_tcp_server --pool "$mixed_pool"
	from 1.0 client check
	from 1.0 ledger verify "$address" steady 100
	kvbench run --store "$address" "${records[@]}" --workload c -p operationcount=1 >report
	expect_report report 'Swept, 20$'
}
