#!/bin/bash
# The RDMA cases, in one boot of the guest that ends in a power cut; or on a real device.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"

"$root/tests/release/build-1.0.sh" || exit
if [[ -n ${RPKV_RDMA_HOST:-} ]]; then
	echo "ok - power_cut_loses_no_acknowledged_put # SKIP only the guest's power can be cut"
	WITH_VARIANTS=1 exec "$root/tests/guest/rdma-cases.sh"
fi
if [[ $(uname -m) != x86_64 ]]; then
	echo "ok - rdma # SKIP the guest needs x86-64; set RPKV_RDMA_HOST to use a real device"
	exit
fi

machine=$(mktemp -d "${TMPDIR:-/var/tmp}/rpkv-guest.XXXXXX") || exit
trap 'rm -rf "$machine"' EXIT
mkdir -p "$machine/shared/bin"
! command -v etcd >/dev/null || cp "$(command -v etcd)" "$machine/shared/bin/"
truncate -s 512M "$machine/disk"
mkfs.ext4 -q -b 4096 "$machine/disk" || exit

# The client suite fills the DAX device three times, so a small one saves time.
export GUEST_DAX_SIZE=128M
GUEST_DISK=$machine/disk GUEST_SHARED=$machine/shared GUEST_SECONDS=$((${TEST_SECONDS:-600} * 3)) \
	"$root/tests/guest/run-guest.sh" env CASE="${CASE:-}" \
	RPKV_TEST_DIVISOR="${RPKV_TEST_DIVISOR:-4}" RPKV_LINEAR_PASSES="${RPKV_LINEAR_PASSES:-1}" \
	bash -c 'tests/guest/rdma-cases.sh && tests/guest/group-cases.sh && tests/guest/power-cut.sh'
guest_status=$?

# The disk is read here, which saves a second boot. Its journal is replayed as a mount would.
power_cut_loses_no_acknowledged_put() {
	((guest_status == 124)) || fail "the guest ended with status $guest_status, before the cut"
	e2fsck -y -E journal_only "$machine/disk" || (($? == 1))
	debugfs -R "dump /pool pool" "$machine/disk"
	# shellcheck disable=SC2034 # crash.sh reads it
	writer_options=(--deletes)
	verify_writers pool "$machine/shared"
}

check power_cut_loses_no_acknowledged_put
((guest_status == 0 || guest_status == 124))
