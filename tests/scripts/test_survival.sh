#!/bin/bash
# What a pool is said to survive on real mounts, which end with this script's own mount namespace.
# tests/tools/test_survival_machine.c has the devices and file systems that cannot be had here.
if [[ ${1:-} != --isolated ]]; then
	for way in --mount '--mount --map-root-user'; do
		read -ra flags <<<"$way"
		if unshare "${flags[@]}" true 2>/dev/null; then exec unshare "${flags[@]}" "$0" --isolated; fi
	done
fi
isolated=${1:-}
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"

# mount_at FOLDER ARGUMENT...: unmounting also frees a loop device that mount took.
mount_at() {
	[[ $isolated ]] || skip "this user cannot make a mount namespace"
	mkdir -p "$1"
	mount "${@:2}" "$1" || skip "cannot mount ${*:2}"
	mounts=("$(realpath "$1")" "${mounts[@]}")
	trap 'status=$?; umount --lazy "${mounts[@]}" || true; end_case "$status"' EXIT
}

# overlay_at FOLDER FOLDER_OF_LAYERS [,OPTION]
overlay_at() {
	local layers=$PWD/$2
	mkdir -p "$layers"/{lower,upper,work}
	mount_at "$1" -t overlay overlay -o "lowerdir=$layers/lower,upperdir=$layers/upper,workdir=$layers/work${3:-}"
}

# ext4_at FOLDER IMAGE [,OPTION]
ext4_at() {
	command -v mkfs.ext4 >/dev/null || skip "e2fsprogs is not installed"
	[[ -e $2 ]] || mkfs.ext4 -q "$2" 100M
	mount_at "$1" -o "loop${3:-}" "$2"
}

need_plain_disk() {
	[[ $(stat -f -c %T .) =~ ^(ext2/ext3|xfs)$ ]] || skip "the scratch folder is not on ext4 or XFS; set TMPDIR"
}

# expect_verdict SURVIVES [CAUSE]: of top/pool, by doctor before it is made and after, and by stats.
expect_verdict() {
	local report
	kvcli --store top/pool doctor >before
	kvcli --store top/pool create --size 64M
	kvcli --store top/pool doctor >after
	expect_output file stat_of top/pool medium
	expect_output "$1" stat_of top/pool survives
	for report in before after; do
		grep -q "survives: $1" "$report" || fail "$report: $(<"$report")"
		(($# == 1)) || grep -q "lack .*$2" "$report" || fail "$report: $(<"$report")"
	done
}

overlay_on_a_disk() {
	need_plain_disk
	overlay_at top layers
	expect_verdict power-loss
}

# As in a container, where the upper folder's path leads elsewhere.
overlay_on_a_disk_out_of_reach() {
	need_plain_disk
	overlay_at top layers
	mount_at layers -t tmpfs none
	mkdir layers/upper
	expect_verdict power-loss
}

overlay_on_tmpfs() {
	mount_at memory -t tmpfs none
	overlay_at top memory
	expect_verdict process-crash 'overlay.*no sign of a disk'
	start_tcp_server --pool top/pool
	client doctor | grep "remedy .*doctor on the pool's path"
}

volatile_overlay() {
	overlay_at top layers ,volatile
	expect_verdict process-crash 'mounted volatile'
}

loop_on_a_disk() {
	need_plain_disk
	ext4_at top image
	expect_verdict power-loss
}

loop_on_tmpfs() {
	mount_at memory -t tmpfs none
	ext4_at top memory/image
	expect_verdict process-crash 'loop device.*in RAM'
}

loop_on_a_deleted_file() {
	ext4_at top image
	rm image
	expect_verdict process-crash 'loop device.*deleted'
}

overlay_on_a_loop_on_tmpfs() {
	mount_at memory -t tmpfs none
	ext4_at 'a disk' memory/image
	overlay_at top 'a disk'
	expect_verdict process-crash 'loop device.*in RAM'
}

mounted_with() {
	ext4_at top image ",$1"
	expect_verdict process-crash 'without barriers'
}

no_barriers_by_default() {
	command -v tune2fs >/dev/null || skip "e2fsprogs is not installed"
	mkfs.ext4 -q image 100M
	tune2fs -o nobarrier image
	ext4_at top image
	expect_verdict process-crash 'without barriers'
}

disk_without_sys_and_proc() {
	need_plain_disk
	mount_at empty -t tmpfs none
	kvcli create --size 64M
	unshare --mount sh -ec 'mount --bind empty /sys; mount --bind empty /proc; kvcli stats' >out
	grep -x 'survives: power-loss' out
}

mounts=()
check overlay_on_a_disk
check overlay_on_a_disk_out_of_reach
check overlay_on_tmpfs
check volatile_overlay
check loop_on_a_disk
check loop_on_tmpfs
check loop_on_a_deleted_file
check overlay_on_a_loop_on_tmpfs
check mounted_with nobarrier
check mounted_with barrier=0
check no_barriers_by_default
check disk_without_sys_and_proc
