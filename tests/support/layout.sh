# shellcheck shell=bash
# Clang 14's sanitizers crash at start where the kernel randomises 32 bits of an address.
# "${fixed_layout[@]}" COMMAND turns that off for one command, where the system allows it.

fixed_layout=(setarch --addr-no-randomize)
"${fixed_layout[@]}" true 2>/dev/null || fixed_layout=(env)
