#!/bin/bash
# kvbench's YCSB commands, as a user runs them.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"

start_shm_server() {
	need_tmpfs
	start_server --pool "$tmpfs/pool" --size 64M --listen "shm://$tmpfs/socket"
}

# bench load|run WORKLOAD [OPTION]...: leaves its output in `report`.
bench() {
	kvbench "$1" --store "$address" --workload "$2" "${@:3}" >report
}

expect_json() {
	jq -e "$1" report >/dev/null || fail "not $1 in: $(<report)"
}

json_adds_up() {
	start_shm_server
	bench load a
	bench run a --json --reads served
	expect_json '.operations == 1000 and .failed == 0 and .server_cpu_ns_per_op != null'
	expect_json '.groups.READ | .count == ([.histogram[][1]] | add)'
	expect_json '.groups.READ | .percentiles_ns["99.999"] == .max_ns'
	expect_json '.paths.served_gets == .groups.READ.count'
}

sampling_counts_all_and_times_some() {
	address=null:
	bench run c --json --sample 10 -p operationcount=100000
	expect_json '.groups.READ.count == 100000 and .server_cpu_ns_per_op == null'
	expect_json '[.groups.READ.histogram[][1]] | add | . > 9000 and . < 11000'
}

# verify_passes_a_sound_store [OPTION]...
verify_passes_a_sound_store() {
	start_shm_server
	bench load f --verify "$@"
	bench run f --verify --json -p operationcount=5000 "$@"
	expect_json '.verify == {stale: 0, lost: 0, torn: 0, swept: 1000}'
}

warmup_works_and_is_not_counted() {
	start_shm_server
	expect_failure 3 'warm-up failed in reading' bench run c --warmup 10ms
	bench load a --verify
	bench run a --json --verify --warmup 100ms --reads served -threads 2 -p operationcount=10
	expect_json '.operations == 10 and .paths.served_gets == (.groups.READ.count // 0)'
	expect_json '.verify == {stale: 0, lost: 0, torn: 0, swept: 1000}'
	# The run and its final check account for at most 1,010.
	(($(stat_of "$address" served_gets) > 1010))
}

# own_buffers_carry_large_values [OPTION]...: a buffer that was used twice at once would be torn.
own_buffers_carry_large_values() {
	local options=(--own-buffers --verify -p recordcount=50 -p fieldlength=5000 "$@")
	start_shm_server
	bench load a "${options[@]}"
	bench run a --json "${options[@]}"
	expect_json '.verify == {stale: 0, lost: 0, torn: 0, swept: 50}'
	expect_json '.paths | .lease_changes > 0 and .lease_waits <= .lease_changes'
	expect_json '.paths | has("read_round_trips")'
	expect_failure 3 'reading user' bench run c --own-buffers -p recordcount=50 "$@"
}

verify_names_what_is_wrong() {
	address=pool
	bench load c --size 64M -p recordcount=9 -p insertorder=ordered --verify 2>notice
	client del user3
	client put user4 other
	expect_failure 3 'user3: the record is lost' bench run c --verify -p recordcount=9 \
		-p insertorder=ordered -p readproportion=0 -p insertproportion=1 -p operationcount=1
	expect_report report 'Lost, 1$'
	expect_report report 'Torn, 1$'
	expect_failure 2 'several handles' bench run a --verify --append -threads 2
}

# workload_d_misses_no_key [OPTION]...
workload_d_misses_no_key() {
	start_shm_server
	bench load d
	bench run d --json -threads 3 -p operationcount=6000 "$@"
	expect_json '.operations == 6000 and .failed == 0'
}

# a_target_holds_the_run_back DEPTH
a_target_holds_the_run_back() {
	start_shm_server
	bench load a
	bench run a --json -target 5000 -threads 2 --depth "$1" -p measurement.interval=both
	expect_json '.operations == 1000 and .seconds > 0.199'
	expect_json '.groups.READ | .intended.mean_ns > .mean_ns'
}

status_and_export_leave_the_output_empty() {
	address=null:
	bench run c -s -l mine: -p exportfile=exported 2>progress
	[[ ! -s report ]] || fail "it printed: $(<report)"
	expect_report exported 'Return=OK, 1000$'
	expect_report progress '^mine:.* 0 sec: 0 operations;$'
	expect_report progress ' 1000 operations; .* current ops/sec; \[READ: Count=1000, '
}

field_lengths_follow_a_histogram() {
	local i options=(-p recordcount=40 -p insertorder=ordered -p fieldcount=1
		-p fieldlengthdistribution=histogram)
	address=pool
	expect_failure 3 hist.txt bench load a "${options[@]}"
	printf '0\t1\n' >hist.txt
	expect_failure 2 BlockSize bench load a "${options[@]}"
	printf 'BlockSize\t100\r\n0\t5\r\n1\t0\r\n2\t5 \r\n' >hist.txt
	bench load a --size 64M "${options[@]}" 2>notice
	for i in {0..39}; do client get "user$i" | tr -d '\n' | wc -c; done >lengths
	expect_output $'100\n300' sort -u lengths
}

a_file_from_windows_is_read() {
	printf '\xef\xbb\xbfrecordcount = 50 \r\noperationcount: 70\t\r\nupdateproportion=0\r\n' >file
	printf 'requestdistribution=latest \r\nreadallfields=false \r\ncolour=red\r\n' >>file
	kvbench run --store null: -P file >report 2>warnings
	expect_report report '^\[READ\], Return=OK, 70$'
	expect_report warnings "unknown property 'colour'"
}

takes_either_auth_option() {
	kvbench run --store null: --workload c --no-auth >report
	expect_report report '^\[READ\], Return=OK'
	expect_failure 2 contradict kvbench run --store null: --workload c --no-auth --auth-file report
}

workload_e_scans_and_a_seed_repeats_it() {
	local pool
	for pool in first:7 again:7 other:8; do
		kvbench load --store "./${pool%:*}" --size 64M --workload e --seed "${pool#*:}" >report
		kvbench run --store "./${pool%:*}" --workload e --seed "${pool#*:}" --json "$@" >report
		jq -e '.groups | .SCAN.count + .INSERT.count == 1000 and .SCAN.returns.OK > 900' report
		kvcli --store "./${pool%:*}" scan >"${pool%:*}.jsonl"
	done
	cmp first.jsonl again.jsonl
	if cmp -s first.jsonl other.jsonl; then fail "the seed changes nothing"; fi
}

check workload_e_scans_and_a_seed_repeats_it
check workload_e_scans_and_a_seed_repeats_it --depth 4 -p scanlengthdistribution=zipfian
check json_adds_up
check sampling_counts_all_and_times_some
check verify_passes_a_sound_store -threads 3
check verify_passes_a_sound_store -threads 2 --depth 8 --connections 2
check verify_passes_a_sound_store --append --depth 8
check own_buffers_carry_large_values
check own_buffers_carry_large_values --depth 8 --append
check own_buffers_carry_large_values --depth 4 --connections 2 --reads served
check warmup_works_and_is_not_counted
check verify_names_what_is_wrong
check workload_d_misses_no_key --depth 8
check workload_d_misses_no_key --append
check workload_d_misses_no_key --append --depth 4 --connections 2
check a_target_holds_the_run_back 1
check a_target_holds_the_run_back 8
check status_and_export_leave_the_output_empty
check field_lengths_follow_a_histogram
check a_file_from_windows_is_read
check takes_either_auth_option
