#!/bin/bash
# Unsafe shutdowns, on device DAX and on fsdax. The emulated NVDIMM has no counter of them, so the
# cases mount a copy of its attributes that has one, which libpmemobj reads as it would the kernel's.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"

attributes=/sys/bus/nd/devices/nmem0/nfit
fsdax=/run/fsdax

need_guest() {
	[[ -n ${RPKV_GUEST_DAX:-} ]] || skip "it runs only in the guest"
}

set_counter() {
	if [[ ! -e $attributes/dirty_shutdown ]]; then
		mkdir -p /run/attributes
		# Some of them cannot be read on an emulated NVDIMM.
		cp -f "$attributes"/* /run/attributes 2>/dev/null || true
		mount --bind /run/attributes "$attributes"
	fi
	echo "$1" >"$attributes/dirty_shutdown"
}

set_mode() {
	ndctl create-namespace -f -e namespace0.0 -m "$1" -a 4096 >/dev/null
}

# Undoes what a case did to the guest, whether it passed or not.
restore_guest() {
	[[ -n ${RPKV_GUEST_DAX:-} ]] || return 0
	[[ ! -e $attributes/dirty_shutdown ]] || umount "$attributes"
	[[ ! -d $fsdax ]] || { umount "$fsdax"; rmdir "$fsdax"; }
	[[ ! -e /dev/pmem0 ]] || set_mode devdax
}

# make_pool devdax|fsdax: sets `pool` to an empty one.
make_pool() {
	if [[ $1 == devdax ]]; then
		pool=$RPKV_GUEST_DAX
		daxio --zero --output "$pool" --len 2M 2>/dev/null
		kvcli --store "$pool" create
	else
		set_mode fsdax
		mkfs.ext4 -q -F -b 4096 /dev/pmem0
		mkdir "$fsdax"
		mount -o dax=always /dev/pmem0 "$fsdax"
		pool=$fsdax/pool
		kvcli --store "$pool" create --size 64M
	fi
}

crash_after_putting() {
	start_tcp_server --pool "$pool"
	client put key "$1"
	kill_server
}

expect_check() {
	expect_output "$1" pmempool feature --query SHUTDOWN_STATE "$pool"
}

doctor_says() {
	kvcli --store "$pool" doctor >report
	expect_output 2 grep -cE "(its device|region0) $1" report
}

# unsafe_shutdown_is_refused_with_remedies_that_work devdax|fsdax
unsafe_shutdown_is_refused_with_remedies_that_work() {
	need_guest
	make_pool "$1"
	set_counter 3
	doctor_says 'counts unsafe shutdowns'
	crash_after_putting one
	expect_check 1
	# Neither a crash alone nor an unsafe shutdown of a closed pool is a reason to refuse it.
	expect_output one kvcli --store "$pool" get key
	set_counter 4
	crash_after_putting two
	set_counter 5
	expect_failure 3 'unsafe shutdown.*--salvage.*pmempool feature --disable SHUTDOWN_STATE' \
		kvcli --store "$pool" get key
	kvcli --store "$pool" copy rescued --salvage --size 64M
	expect_output two kvcli --store rescued get key
	pmempool feature --disable SHUTDOWN_STATE "$pool"
	expect_output two kvcli --store "$pool" get key
	expect_check 1
}

# Release 1.0 turned the check on for every DAX device, and PMDK 2.1 refuses that without a counter.
check_is_turned_off_without_a_counter() {
	need_guest
	make_pool devdax
	doctor_says 'has no unsafe-shutdown counter'
	expect_check 0
	set_counter 0
	crash_after_putting one
	restore_guest
	expect_check 1
	expect_output one kvcli --store "$pool" get key
	expect_check 0
}

# reading_changes_nothing devdax|fsdax
reading_changes_nothing() {
	local image=(cat)
	need_guest
	make_pool "$1"
	[[ $1 != devdax ]] || image=(daxio --len 16M --input)
	crash_after_putting one
	"${image[@]}" "$pool" 2>/dev/null | cksum >before
	expect_output one kvcli --store "$pool" --read-only get key
	kvcli --store "$pool" --read-only stats | grep -qx "medium: $1"
	"${image[@]}" "$pool" 2>/dev/null | cksum | cmp - before
	kvcli --store "$pool" check
	"${image[@]}" "$pool" 2>/dev/null | cksum >recovered
	! cmp -s before recovered || fail "check did not recover the pool"
	kvcli --store "$pool" check
	"${image[@]}" "$pool" 2>/dev/null | cksum | cmp - recovered
}

check check_is_turned_off_without_a_counter
restore_guest
for case in unsafe_shutdown_is_refused_with_remedies_that_work reading_changes_nothing; do
	check "$case" devdax
	restore_guest
	check_variant "$case" fsdax
	restore_guest
done
