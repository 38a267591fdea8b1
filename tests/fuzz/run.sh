#!/bin/bash
# Runs the fuzzers whose names match a regular expression, or all: each from its seeds for its usual
# number of runs or, with FUZZ_SECONDS, for that long on a corpus that is kept and grows.
set -uo pipefail
cd "$(dirname "$0")/../.." || exit
# shellcheck source=tests/support/layout.sh
source tests/support/layout.sh

programs=${BUILD:?}/asan/fuzz
export UBSAN_OPTIONS=print_stacktrace=1

fuzz() {
	local program=$programs/$1 work=$programs/$1.work runs bounds began=$SECONDS
	local corpus=$work/short
	rm -rf "$corpus"
	[[ -z ${FUZZ_SECONDS:-} ]] || corpus=$work/long
	mkdir -p "$corpus"
	if runs=$(FUZZ_SEEDS=$corpus "${fixed_layout[@]}" "$program" 2>"$work/log"); then
		bounds=(-seed=1 -runs="$runs")
		[[ -z ${FUZZ_SECONDS:-} ]] || bounds=(-max_total_time="$FUZZ_SECONDS")
		if "${fixed_layout[@]}" "$program" "${bounds[@]}" -timeout=20 -reload=0 \
			-artifact_prefix="$work/" "$corpus" >"$work/log" 2>&1; then
			echo "ok   $1: $(awk '$2 == "DONE" { print substr($1, 2), "runs,", $4, "edges" }' \
				"$work/log") ($((SECONDS - began)) s)"
			return 0
		fi
	fi
	echo "FAIL $1; to repeat it, give $program the input named below"
	grep -avE '^(#[0-9]+\s|INFO:|\s+NEW_FUNC)' "$work/log" | head -n 100 | cut -c -200 | sed 's/^/     /'
	return 1
}

passed=0 failed=0
for source in tests/fuzz/fuzz_*.c; do
	name=$(basename "$source" .c)
	[[ $name =~ ${1:-} ]] || continue
	if fuzz "$name"; then
		passed=$((passed + 1))
	else
		failed=$((failed + 1))
	fi
done
echo "$passed fuzzers passed, $failed failed"
((failed == 0 && passed > 0))
