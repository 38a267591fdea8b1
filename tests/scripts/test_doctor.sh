#!/bin/bash
# kvcli doctor on stores. tests/tools/test_doctor_machine.c has the machines that it reports on.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"
# shellcheck source=tests/support/kvcli.sh
source "$root/tests/support/kvcli.sh"

# doctor STATUS [OPTION]...: whatever the status, the report is whole, and each lack has a remedy.
doctor() {
	expect_messages "$1" kvcli doctor "${@:2}"
	reports 'DDIO must be off'
	awk 'lack && $1 != "remedy" { exit 1 } { lack = $1 == "lack" }' out ||
		fail "a lack has no remedy: $(<out)"
	(($1 != 0)) || [[ ! -s err ]] || fail "it complained: $(<err)"
}

reports() {
	local text
	for text; do
		grep -qF -- "$text" out || fail "no '$text' in: $(<out)"
	done
}

missing_pool_is_judged_by_its_folder_and_not_made() {
	need_disk
	need_tmpfs
	doctor 0
	reports 'Store rpkv.pool' 'no pool yet' 'survives: power-loss' 'methods: gpspm'
	expect_output $'err\nout' ls -A
	RPKV_STORE=$tmpfs/pool doctor 0
	reports "Store $tmpfs/pool" 'medium: tmpfs' 'survives: process-crash' 'methods: apm gpspm'
	expect_output '' ls -A "$tmpfs"
}

# pool_agrees_with_stats_and_stays_as_it_is disk|tmpfs
pool_agrees_with_stats_and_stays_as_it_is() {
	local pool=pool lines before
	"need_$1"
	[[ $1 == disk ]] || pool=$tmpfs/pool
	kvcli --store "$pool" create --size 64M
	kvcli --store "$pool" put a b
	mapfile -t lines < <(kvcli --store "$pool" stats | grep -E '^(medium|survives|methods):')
	((${#lines[@]} == 3))
	before=$(cksum "$pool" && stat -c %y "$pool")
	doctor 0 --store "$pool"
	reports "${lines[@]}"
	[[ $(cksum "$pool" && stat -c %y "$pool") == "$before" ]]
}

damaged_pool_is_reported_and_stays_as_it_is() {
	need_disk
	empty_store embedded
	dd if=/dev/zero of=pool bs=1M count=8 conv=notrunc status=none
	cp pool before
	doctor 0 --store pool
	reports 'survives: power-loss' 'kvcli check'
	cmp pool before
	truncate -s 3M pool
	doctor 0 --store pool
	reports 'at 3 MiB it is too small' '--salvage'
}

held_pool_names_its_server() {
	need_disk
	empty_store served
	doctor 0 --store pool
	reports 'survives: power-loss' "use its address, $address"
}

server_is_asked_and_says_why_it_has_no_apm() {
	need_tmpfs
	require_secret
	start_server --pool "$tmpfs/pool" --size 64M --listen tcp://127.0.0.1:0 \
		--listen "shm://$tmpfs/socket"
	doctor 0 --store "$address" "${auth[@]}" --method apm --timeout 60s
	reports 'survives: process-crash' 'methods: gpspm' 'carries only messages'
	doctor 0 --store "shm://$tmpfs/socket" "${auth[@]}" --timeout 60s
	reports 'methods: apm gpspm'
	doctor 3 --store "$address" --timeout 60s
	expect_said 'secret|auth'
}

writers_name_is_not_taken() {
	local before
	empty_store served
	before=$(stat_of "$address" live_bytes)
	doctor 0 --store "$address" --writer primary --timeout 60s
	expect_output "$before" stat_of "$address" live_bytes
	client --writer primary stats >/dev/null
	(($(stat_of "$address" live_bytes) > before))
}

store_that_cannot_be_examined_fails_after_the_report() {
	doctor 3 --store "shm://$PWD/socket"
	expect_said 'cannot reach .* within 2 s'
	doctor 3 --store "shm://$PWD/socket" --timeout 100ms
	expect_said 'within 0.1 s'
	doctor 3 --store absent/pool
	expect_said 'no folder'
	doctor 3 --store absent/
	expect_said 'no folder'
	ln -s unmounted/pool link
	doctor 3 --store link
	expect_said 'link to nothing'
	doctor 3 --store /dev/dax99.99
	expect_said 'no device'
	mkfifo pipe
	for store in . pipe /dev/null; do
		doctor 3 --store "$store"
		expect_said 'not a pool'
	done
}

wrong_usage_gets_no_report() {
	expect_failure 2 'unexpected argument' kvcli doctor pool
	expect_failure 2 'does not take --size' kvcli doctor --size 1G
	expect_failure 2 'tcp://' kvcli doctor --store localhost:7204
}

path_stays_data() {
	doctor 0 --store $'a\nb\e[2J'
	reports 'Store a\nb\x1b[2J'
	doctor 3 --store $'a\nb\e[2J/pool'
	expect_output 1 grep -cF 'a\nb\x1b[2J/pool' err
}

libfabric_is_not_loaded() {
	LD_DEBUG=files kvcli doctor >out 2>err
	expect_said 'file=libpmem'
	expect_output 0 awk '/libfabric/ { n++ } END { print n + 0 }' err
}

check missing_pool_is_judged_by_its_folder_and_not_made
check pool_agrees_with_stats_and_stays_as_it_is disk
check pool_agrees_with_stats_and_stays_as_it_is tmpfs
check damaged_pool_is_reported_and_stays_as_it_is
check held_pool_names_its_server
check server_is_asked_and_says_why_it_has_no_apm
check writers_name_is_not_taken
check store_that_cannot_be_examined_fails_after_the_report
check wrong_usage_gets_no_report
check path_stays_data
check libfabric_is_not_loaded
