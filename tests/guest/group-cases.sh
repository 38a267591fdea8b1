#!/bin/bash
# Groups whose members and clients reach each other over rdma://. The pools are on tmpfs.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"
# shellcheck source=tests/support/group.sh
source "$root/tests/support/group.sh"
# shellcheck source=tests/support/group_load.sh
source "$root/tests/support/group_load.sh"

PATH=$PATH:/shared/bin
members_host=${RPKV_RDMA_HOST:?}

prepare() {
	command -v etcd >/dev/null || skip "etcd is not installed"
	need_tmpfs
	require_secret
	scheme=$1 pools=$tmpfs member_options=(--direct-write-to-pmem)
	# shellcheck disable=SC2119 # It takes options for etcd, and needs none here.
	start_etcd
}

check appends_need_no_members_cpu rdma 3s
check_variant large_shipments_go_one_sided rdma
check_variant the_primary_is_destroyed_under_load rdma 2 3s
