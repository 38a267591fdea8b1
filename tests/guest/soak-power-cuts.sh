#!/bin/bash
# Cuts the guest's power again and again while clients write and the cleaner runs. One disk goes
# from boot to boot, and after each cut every write acknowledged so far must be on it.
#
#   soak-power-cuts.sh [CUTS [FIRST]]
#
# The cuts are numbered from FIRST, and a cut's number is its seed.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"
# shellcheck source=tests/guest/churn.sh
source "$root/tests/guest/churn.sh"

cuts=${1:-10} first=${2:-1}
[[ $cuts,$first =~ ^[1-9][0-9]*,[1-9][0-9]*$ ]] ||
	fail "usage: soak-power-cuts.sh [CUTS [FIRST]], each at least 1"
if [[ $(uname -m) != x86_64 ]]; then
	echo "ok - power_cuts # SKIP the guest needs x86-64"
	exit
fi

# The pool has been written over already, so the cleaner has work from the first boot on.
make_disk() {
	mkdir files shared
	address=files/pool
	client create --size 64M
	ballast load a -threads 4 >load.report
	churn $((2 * ballast_records)) >churn.report
	truncate -s 256M disk
	mkfs.ext4 -q -b 4096 -d files disk
}

# It works on a copy, so that the next boot finds the journal and the pool as the cut left them.
verify_cuts_up_to() {
	local cut
	cp --sparse=always disk copy
	e2fsck -y -E journal_only copy >fsck.out 2>&1 || (($? == 1))
	rm -f pool
	debugfs -R "dump /pool pool" copy 2>debugfs.err
	address=pool
	client check >check.out
	verify_ballast
	for ((cut = first; cut <= $1; cut++)); do
		name_writers_of_cut "$cut"
		verify_writers pool shared
	done
}

power_cuts_lose_nothing() {
	local cut status
	make_disk
	for ((cut = first; cut < first + cuts; cut++)); do
		status=0
		GUEST_DISK=$PWD/disk GUEST_SHARED=$PWD/shared GUEST_DAX_SIZE=0 GUEST_SECONDS=1200 \
			"$root/tests/guest/run-guest.sh" tests/guest/cut-while-cleaning.sh "$cut" ||
			status=$?
		((status == 124)) || fail "the guest ended with status $status, before cut $cut"
		verify_cuts_up_to "$cut"
		echo "# cut $cut: all $(cat shared/*.acks | wc -l) logged writes are there;" \
			"cleaner in this boot: $(<"shared/$cut.cleaner")" >&3
	done
}

{ result=$(CASE='' check power_cuts_lose_nothing); } 3>&1
echo "$result"
[[ $result == ok* ]]
