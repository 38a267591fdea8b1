#!/bin/bash
# Runs suites in the builds of `make sanitize`. Reports go to files, and any file fails the run,
# so that one from a child whose status nobody reads still counts.
set -uo pipefail
shopt -s nullglob
cd "$(dirname "$0")/.." || exit
# shellcheck source=tests/support/layout.sh
source tests/support/layout.sh

# run_under SANITIZER SUITES CASES
run_under() {
	local build=${BUILD:?}/$1 status=0 report
	local reports=$build/reports
	rm -rf "$reports"
	mkdir -p "$reports"
	BUILD=$build CASE=$3 \
		ASAN_OPTIONS="detect_leaks=1:log_path='$reports/report'" \
		UBSAN_OPTIONS="print_stacktrace=1:log_path='$reports/report'" \
		TSAN_OPTIONS="die_after_fork=0:log_path='$reports/report'" \
		"${fixed_layout[@]}" tests/run.sh "$2" | sed -u "s/^/$1: /" || status=1
	for report in "$reports"/*; do
		echo "$1: FAIL $report"
		head -n 60 "$report"
		status=1
	done
	return "$status"
}

# The two sanitizers run side by side already.
export TEST_JOBS=1
export RPKV_SIM=${RPKV_SIM:-1,100,2000}
both='embedded_with_its_thread|tcp_on_tmpfs --threads 3|tcp_on_disk_with_little_memory'
both+='|the_client_suite_passes shm|a_rolling_restart_fails_no_call shm'
both+='|transfers_keep|write_skew|rotation_fails_no_operation (tls|shm)$|clients_are_shown'

# No one-sided reads over ofi://: they race with writers by design, and its software provider would
# make them in a thread of the server.
run_under tsan 'test_access|test_ofi|test_redis_transactions|test_client_stores|test_group.sh' "$both|shm_on_tmpfs gpspm served|^client_suite gpspm served" &
threads=$!
# Not test_stack: ASan does not follow its coroutines.
# Not test_crowd: it weighs memory, and its thousand processes would each carry a shadow.
# The client suite skips its forks here if it has a second thread, so it also runs embedded without.
run_under asan '/(unit|access|pool|order|steps|tls|transport|tools)/|test_outage|test_crashes|test_bad_peers|test_shm|test_ofi|test_access|test_tls|test_redis(_transactions)?.sh|test_client_stores|test_group.sh' \
	"$both|embedded_on_tmpfs auto|shm_on_tmpfs apm one-sided|transport_suite|^client_suite (auto served|gpspm one-sided)|sigkill_under_load|over_tls$|may_require|mistakes_are|bad_new_files|too_many_is|those_of_redis 0|patterns_match|holds (limits|sandbox|many_keys|full)|an_emptied_member|a_rescued_pool|large_shipments_go_one_sided shm"
status=$?
wait "$threads" || status=1
((status == 0)) && echo "sanitize passed" || echo "sanitize failed" >&2
exit "$status"
