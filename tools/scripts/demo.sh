#!/bin/bash
# `make run`: an embedded put and get, then a server under YCSB's workload A, by tcp and shm.
set -euo pipefail
# shellcheck source=tools/scripts/demo-common.sh
source "$(dirname "$0")/demo-common.sh"

heading "Embedded: a pool in a file, and no server"
show kvcli create --size 64M
show kvcli put greeting "hello, persistent world"
echo "\$ kvcli get greeting"
greeting=$(kvcli get greeting)
echo "$greeting"

heading "The same pool through a server, under YCSB's workload A"
start_server --pool rpkv.pool --listen tcp://127.0.0.1:0
workload=(--store "$address" --workload a -threads 4 -p recordcount=2000)
show kvbench load "${workload[@]}" | sed -n '1p; /^\[OVERALL\]/p'
show kvbench run "${workload[@]}" -p operationcount=10000
show kvcli --store "$address" stats
stop_server

heading "Shared memory: clients write into the pool and flush it themselves (APM)"
memory=$(mktemp -d /dev/shm/rpkv-demo.XXXXXX)
# A container's /dev/shm is often just too small for the smallest pool.
if (($(stat -f -c '%a * %S' "$memory") > 64 << 20)); then
	start_server --pool "$memory/pool" --size 64M --listen shm://rpkv.sock
	workload=(--store "$address" --workload a --append -p recordcount=2000)
	show kvbench load "${workload[@]}" | sed -n '1p; /^\[OVERALL\]/p'
	show kvbench run "${workload[@]}" -p operationcount=100000
	stop_server
else
	echo "Skipped: /dev/shm has no room for a pool of 64M."
fi

heading "Done. \`make run-rdma\` shows the workload over librpma, by APM and by GPSPM."
