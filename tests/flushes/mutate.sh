#!/bin/bash
# `make mutants`: removes each flush and fence in turn, in a copy of the tree, and expects a test
# to fail. The places are found by name, so a new one needs no listing.
set -euo pipefail
cd "$(dirname "$0")/../.."

calls='store_persist|store_durably|persist_entries|meta_slots_persist|(layout->)?platform(\.|->)persist'
calls+='|flush_lines|flush_fence|flush_full_fence|msync'
calls+='|pmem_flush|_mm_sfence'
judges=(test_flushes test_crashes test_pool_machine)

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -r Makefile kv transport server client tools tests "$scratch"
cd "$scratch"

build() {
	make -s -j"$(nproc)" BUILD=build CPPFLAGS='-w -include tests/flushes/mutant.h' \
		"${judges[@]/#/build/tests/}"
}

# Prints the first suite that fails.
first_failure() {
	local judge
	for judge in "${judges[@]}"; do
		timeout 600 "build/tests/$judge" >log 2>&1 || { echo "$judge" && return; }
	done
	BUILD=$PWD/build tests/scripts/test_fence_instructions.sh >log
	! grep -q '^not ok' log || echo test_fence_instructions
}

build
[[ -z $(first_failure) ]] || { cat log && echo "The tests fail without a mutation." && exit 1; }

# Making a pool's file is on none of the paths that acknowledge a write.
mapfile -t places < <(grep -rnE --include='*.[ch]' "^\s.*\b($calls)\(" kv transport client server |
	grep -v '^kv/pool/create.c' | cut -d: -f1,2 | LC_ALL=C sort
	grep -nH atomic_thread_fence kv/base/flush.c | cut -d: -f1,2)
for folder in kv transport; do
	[[ ${places[*]} == *"$folder/"* ]] || { echo "No flush is found in $folder; update $0." && exit 1; }
done
survivors=0
for place in "${places[@]}"; do
	file=${place%:*}
	cp "$file" original
	sed -i -E "${place#*:} { s/\bstore_durably\(/dropped_but_stored(/; t
		s/\b($calls)\(\)/dropped(0)/; t
		s/\b($calls)\(/dropped(/; t
		s/\batomic_thread_fence/(void)/ }" "$file"
	build
	verdict=$(first_failure)
	[[ -n $verdict ]] || survivors=$((survivors + 1))
	printf '%-28s %s\n' "$place" "${verdict:-SURVIVED}"
	cp original "$file"
done
echo "${#places[@]} flushes and fences removed, $survivors unnoticed"
((survivors == 0))
