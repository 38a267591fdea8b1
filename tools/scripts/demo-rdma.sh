#!/bin/bash
# `make run-rdma`: YCSB's workload A over librpma, by APM and by GPSPM, with every value checked.
# Unless RPKV_RDMA_HOST names an RDMA device's address, it starts the guest and runs itself there.
set -euo pipefail
here=$(dirname "$(realpath "$0")")

if [[ -z ${RPKV_RDMA_HOST:-} ]]; then
	echo "Starting a guest with Soft-RoCE and device DAX. Its times are emulation, not RDMA speed."
	exec "$here/../../tests/guest/run-guest.sh" tools/scripts/demo-rdma.sh
fi

scratch_parent=/dev/shm
# shellcheck source=tools/scripts/demo-common.sh
source "$here/demo-common.sh"

heading "A pool, and a server that lets clients write into it"
if [[ -n ${RPKV_GUEST_DAX:-} ]]; then
	pool=$RPKV_GUEST_DAX
	show kvcli --store "$pool" create
else
	pool=$scratch/rpkv.pool
	show kvcli --store "$pool" create --size 64M
fi
head -c 24 /dev/urandom | base64 >secret
start_server --pool "$pool" --listen "rdma://$RPKV_RDMA_HOST:7301" --auth-file secret \
	--direct-write-to-pmem

workload=(--store "$address" --auth-file secret --workload a --verify -p recordcount=1000)

# count GROUP NAME: that line's number in the report, or 0.
count() {
	awk -F ', ' -v group="[$1]" -v name="$2" '$1 == group && $2 == name { n = $3 } END { print n + 0 }' report
}

# bench PATH load|run OPTION...: kvbench fails on any wrong value, and this on any other path.
bench() {
	local path=$1 writes
	show kvbench "$2" "${workload[@]}" "${@:3}" | tee report |
		grep -E -e '^\$|^\[OVERALL|Return=|(READ|UPDATE|INSERT)\], 50thPercentileLatency\(us' \
			-e 'Stale|Lost|Torn|Swept|^\[PATHS.*, [1-9]'
	writes=$(($(count INSERT Operations) + $(count UPDATE Operations)))
	if ((writes == 0 || $(count PATHS "$path") != writes)); then
		echo "Only $(count PATHS "$path") of $writes writes were $path. The server had no lease" \
			"to give: see its log above, and raise the limit on locked memory (ulimit -l)." >&2
		exit 1
	fi
	echo "All $writes writes were $path, and every value that was read is right."
}

heading "Loading, by appends: a write and a flush, and nothing from the server's CPU"
bench apm_appends load -threads 4 --method apm --append

heading "APM: the client writes and flushes, and the server publishes"
bench apm_puts run -threads 4 --method apm --reads one-sided -p operationcount=1000

heading "GPSPM: the client writes, then asks the server to flush"
bench gpspm_writes run -threads 4 --method gpspm --reads one-sided -p operationcount=1000

heading "APM appends of 16 KB, eight in flight, from and into registered buffers"
bench apm_appends run --method apm --append --depth 8 --reads one-sided -p operationcount=1000 \
	-p fieldlength=1600 --own-buffers
stop_server
