#!/bin/bash
# In the guest: makes the RDMA and DAX devices, runs the job and tells the host its status.
set -euo pipefail
trap 'echo "guest-status $?"' EXIT

export PATH=/usr/sbin:/usr/bin BUILD=/job/build
export RPKV_RDMA_HOST=192.0.2.1 RPKV_GUEST_DAX=/dev/dax0.0
# Emulation on a busy host is many times slower than on an idle one.
export PATIENCE_SECONDS=300

ip link set lo up
ip link add d0 type dummy
ip addr add "$RPKV_RDMA_HOST/24" dev d0
ip link set d0 up
rdma link add rxe0 type rxe netdev d0

if [[ -e /job/has-nvdimm ]]; then
	for _ in {1..200}; do
		[[ -e /dev/pmem0 ]] && break
		sleep 0.1
	done
	ndctl create-namespace -f -e namespace0.0 -m devdax -a 4096 >/dev/null
fi
ulimit -l unlimited

cd /job
bash ./command
