#!/bin/bash
# `make run-rdma`: YCSB's workload A over librpma, by APM and by GPSPM. Unless RPKV_RDMA_HOST
# names an RDMA device's address, the script starts the guest and runs itself there.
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

workload=(--store "$address" --auth-file secret --workload a -threads 4 -p recordcount=1000)
show kvbench load "${workload[@]}" | sed -n '1p; /^\[OVERALL\]/p'

heading "APM: the client writes, then flushes with a read"
show kvbench run "${workload[@]}" --method apm -p operationcount=1000

heading "GPSPM: the client writes, then asks the server to flush"
show kvbench run "${workload[@]}" --method gpspm -p operationcount=1000
stop_server
