#!/bin/bash
# Thousands of clients that each put once use up neither the pool nor the server.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"

# put_each STORE FIRST LAST
put_each() {
	local n
	for ((n = $2; n <= $3; n++)); do
		kvcli --store "$1" put "key$n" "value$n"
	done
}

expect_all_puts() {
	expect_output 2000 stat_of "$1" keys
	expect_output value1 kvcli --store "$1" get key1
	expect_output value2000 kvcli --store "$1" get key2000
}

count_descriptors() {
	local descriptors=("/proc/$server/fd"/*)
	echo "${#descriptors[@]}"
}

descriptors_are() {
	(($(count_descriptors) == $1))
}

# Leaves out the pool's own pages.
private_kib() {
	awk '$1 == "RssAnon:" { print $2 }' "/proc/$server/status"
}

two_thousand_embedded_puts_fit_64m() {
	need_tmpfs
	kvcli --store "$tmpfs/pool" create --size 64M
	put_each "$tmpfs/pool" 1 2000
	expect_all_puts "$tmpfs/pool"
}

two_thousand_served_puts_fit_64m_and_leak_nothing() {
	local descriptors warm_kib growth_kib
	need_tmpfs
	start_tcp_server --pool "$tmpfs/pool" --size 64M
	put_each "$address" 1 200
	eventually has_only_its_listener
	descriptors=$(count_descriptors)
	warm_kib=$(private_kib)

	put_each "$address" 201 2000
	eventually descriptors_are "$descriptors"
	# The new keys' share of the lookup table fits in this; 256 bytes a connection do not.
	growth_kib=$(($(private_kib) - warm_kib))
	((growth_kib < 450)) || fail "the server grew by $growth_kib KiB"
	expect_all_puts "$address"
	stop_server
}

has_only_its_listener() {
	(($(find "/proc/$server/fd" -lname 'socket:*' 2>/dev/null | wc -l) == 1))
}

check_variant two_thousand_embedded_puts_fit_64m
check two_thousand_served_puts_fit_64m_and_leak_nothing
