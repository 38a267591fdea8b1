#!/bin/bash
# The bottom of every flush: instructions, which nothing can stand in for and no run can observe.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"

# contains FUNCTION PATTERN
contains() {
	[[ $(uname -m) == x86_64 ]] || skip "only x86-64 is checked"
	objdump -r --disassemble="$1" "$BUILD/obj/kv/base/flush.o" >listing
	grep -qE "$2" listing || fail "$1 has no $2"
}

check contains flush_fence sfence
check contains flush_full_fence 'sfence|flush_fence'
check contains flush_full_fence 'lock or|mfence'
check contains flush_copy movnti
