#!/bin/bash
# In the guest: cuts the power while clients put and delete over rdma://, in a pool on ext4.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"

start_server_on_disk() {
	require_secret
	start_server --pool /disk/pool --size 64M --listen "rdma://$RPKV_RDMA_HOST:7302" \
		--direct-write-to-pmem
}

apm_is_refused_on_a_disk() {
	start_server_on_disk
	expect_failure 3 'APM.*file|file.*APM' client --method apm put a b
	expect_output 0 stat_of "$address" keys
	expect_output power-loss stat_of "$address" survives
	stop_server
}

# It never returns. The host compares the disk with the acknowledgements in /shared.
power_cut_loses_no_acknowledged_put() {
	start_server_on_disk
	# shellcheck disable=SC2034 # crash.sh reads it
	writer_options=(--deletes)
	start_writers auto put /shared
	echo POWERCUT >&3
	sleep 60
	fail "the power stayed on"
}

[[ -n ${RPKV_GUEST_DAX:-} ]] || fail "This script runs only in the guest."
mkdir /disk && mount /dev/vda /disk || exit
check apm_is_refused_on_a_disk
check power_cut_loses_no_acknowledged_put 3>&1
