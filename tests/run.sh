#!/bin/bash
# Runs the cmocka suites and the test scripts whose paths match a regular expression. Without one
# it runs all but tests/longevity.
# Each reports its cases as TAP lines, which are kept in $BUILD/test-logs and counted here.
set -uo pipefail
cd "$(dirname "$0")/.." || exit

pattern=${1:-}
export BUILD=${BUILD:-$PWD/build} CMOCKA_MESSAGE_OUTPUT=TAP
logs=$BUILD/test-logs
slow_suite=tests/scripts/test_rdma.sh
passed=0 failed=0 skipped=0
jobs=${TEST_JOBS:-$(($(nproc) < 4 ? $(nproc) + 1 : 5))}
declare -A suite_of=() began=()

log_of() {
	local name=${1##*/}
	echo "$logs/${name%.*}.log"
}

# `timeout` leads a new process group, through which all that a suite started can be ended.
start() {
	local suite=$1 command=$1 limit=${TEST_SECONDS:-600}
	[[ $suite == *.c ]] && command=$BUILD/tests/$(basename "$suite" .c)
	[[ $suite == "$slow_suite" ]] && limit=$((limit * 3))
	timeout --kill-after 10 "$limit" "$command" </dev/null >"$(log_of "$suite")" 2>&1 &
	suite_of[$!]=$suite
	began[$suite]=$EPOCHSECONDS
}

# Sets `group`. Bash's `wait -n` overlooks a child that ended before it was called.
await_any() {
	while true; do
		for group in "${!suite_of[@]}"; do
			kill -0 "$group" 2>/dev/null || return 0
		done
		sleep 0.1
	done
}

finish_one() {
	local group suite log status good bad skips
	await_any
	wait "$group"
	status=$? suite=${suite_of[$group]}
	log=$(log_of "$suite")
	kill -KILL -- "-$group" 2>/dev/null
	unset "suite_of[$group]"

	skips=$(grep -acE '^(not )?ok .*# SKIP' "$log")
	good=$(grep -a '^ok ' "$log" | grep -avc '# SKIP')
	bad=$(grep -a '^not ok ' "$log" | grep -avc '# SKIP')
	if ((status == 124 || (bad == 0 && (status != 0 || good + skips == 0)))); then
		echo "not ok - $suite ended with status $status (124: out of time)" >>"$log"
		bad=$((bad + 1))
	fi
	passed=$((passed + good)) failed=$((failed + bad)) skipped=$((skipped + skips))

	if ((bad > 0)); then
		echo "FAIL $suite: $good passed, $bad failed; the whole log is $log"
		grep -av '^ok ' "$log" | tail -n 100 | sed 's/^/     /'
	else
		echo "ok   $suite: $good passed ($((EPOCHSECONDS - ${began[$suite]})) s)"
	fi
	grep -aE '^(not )?ok .*# SKIP' "$log" | sed -E 's/^(not )?ok [-0-9 ]*/     skipped: /'
}

stop_suites() {
	local group
	for group in "${!suite_of[@]}"; do
		kill "$group" 2>/dev/null
	done
	wait
}
trap stop_suites EXIT

# At any depth, so that a suite that moves is not dropped.
mapfile -t programs < <(find tests -name 'test_*.c' | LC_ALL=C sort)
mapfile -t scripts < <(find tests -name 'test_*.sh' | LC_ALL=C sort)
if ((${#programs[@]} == 0 || ${#scripts[@]} == 0)) || [[ ! -x $slow_suite ]]; then
	echo "The test programs, the test scripts or $slow_suite are missing; update $0." >&2
	exit 1
fi

rm -rf "$logs"
mkdir -p "$logs"

# The guest counts twice. It has two processors, and one that lacks a core makes the other spin.
is_crowded() {
	local load=${#suite_of[@]}
	[[ " ${suite_of[*]} " != *" $slow_suite "* ]] || load=$((load + 1))
	((load > 0 && load >= jobs))
}

# The guest takes longest, so it starts first.
[[ $slow_suite =~ $pattern ]] && start "$slow_suite"
for suite in "${programs[@]}" "${scripts[@]}"; do
	# The client suite needs a store, so the scripts run it.
	[[ $suite =~ $pattern && $suite != tests/client/* && $suite != "$slow_suite" ]] || continue
	[[ -n $pattern || $suite != tests/longevity/* ]] || continue
	while is_crowded; do
		finish_one
	done
	start "$suite"
done
while ((${#suite_of[@]} > 0)); do
	finish_one
done

((passed + failed + skipped > 0)) || echo "No suite's path matches '$pattern'." >&2
echo "$passed passed, $failed failed, $skipped skipped"
((failed == 0 && passed + skipped > 0))
