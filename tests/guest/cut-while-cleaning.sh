#!/bin/bash
# In the guest: one boot of soak-power-cuts.sh. It recovers the disk, loads it, and cuts the power.
#
#   cut-while-cleaning.sh CUT
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"
# shellcheck source=tests/guest/churn.sh
source "$root/tests/guest/churn.sh"

# Sets `segments` and `bytes`, and succeeds if both are above the arguments.
has_cleaned_more_than() {
	local stats
	stats=$(client stats --json) || fail "the server gave no statistics"
	[[ $stats =~ \"cleaned_segments\":\ *([0-9]+) ]] && segments=${BASH_REMATCH[1]}
	[[ $stats =~ \"cleaned_bytes\":\ *([0-9]+) ]] && bytes=${BASH_REMATCH[1]}
	((segments > $1 && bytes > $2))
}

cut_while_cleaning() {
	local cut=$1 churner job segments=0 bytes=0
	require_secret
	start_server --pool /disk/pool --listen "rdma://$RPKV_RDMA_HOST:7302"
	churn 100000000 >/dev/null &
	churner=$!
	name_writers_of_cut "$cut"
	start_writers auto put /shared
	# Twice, to show that it still frees segments and copies records with every writer at work.
	eventually has_cleaned_more_than 0 0
	eventually has_cleaned_more_than "$segments" "$bytes"
	echo "$segments segments freed, $bytes bytes copied" >"/shared/$cut.cleaner"
	RANDOM=$cut
	sleep "0.$((RANDOM % 10))$((RANDOM % 10))"
	for job in "$server" "$churner" "${writers[@]}"; do
		is_alive "$job" || fail "the load ended before the cut"
	done
	echo POWERCUT >&3
	sleep 60
	fail "the power stayed on"
}

[[ -n ${RPKV_GUEST_DAX:-} ]] || fail "This script runs only in the guest."
mkdir /disk && mount /dev/vda /disk || exit
check cut_while_cleaning "$1" 3>&1
