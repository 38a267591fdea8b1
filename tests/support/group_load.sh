# shellcheck shell=bash disable=SC2154 # the other helpers own those variables
# Groups under writers that log what is acknowledged: the cases that the host and the guest share.
# The script's own `prepare SCHEME` starts etcd, and sets `scheme` and `pools`.

start_ledgers() {
	local name
	writers=()
	for name in "${writer_names[@]}"; do
		: >"$name.acks"
		ledger "$([[ $name == north ]] && echo append || echo put)" "$address" "$name" 100000000 \
			--pause-us 200 "$@" "${auth[@]}" >>"$name.acks" &
		writers+=($!)
	done
}

await_writes() {
	local name
	for name in "${writer_names[@]}"; do
		eventually has_logged "$name.acks" $(($(wc -l <"$name.acks") + 50)) "${writers[@]}"
	done
}

verify_ledgers() {
	local writer
	for writer in "${writers[@]}"; do
		kill_now "$writer"
	done
	verify_writers "$address" . --sync
}

# the_primary_is_destroyed_under_load SCHEME TIMES FAILOVER_AFTER
the_primary_is_destroyed_under_load() {
	local round primary
	prepare "$1"
	member_options+=(--failover-after "$3")
	start_group a b c
	start_ledgers --retry
	for ((round = 0; round < $2; round++)); do
		await_writes
		eventually has_in_sync 2
		primary=$(members_in primary)
		destroy_member "$primary"
		await_writes
		start_member "$primary"
	done
	(($(client group --json | jq .epoch) > $2)) || fail "there were not $2 takeovers"
	verify_ledgers
}

# large_shipments_go_one_sided SCHEME
large_shipments_go_one_sided() {
	prepare "$1"
	local load=(-p recordcount=150 -p fieldcount=1 -p fieldlength=50000 --verify "${auth[@]}")
	member_options+=(--failover-after 10s)
	start_group a b
	kvbench load --store "$address" "${load[@]}" >report
	expect_output 1 stat_of "$(address_of b)" client_leases
	client group promote b
	expect_output 0 stat_of "$(address_of b)" client_leases
	kvbench run --store "$address" "${load[@]}" --workload c -p operationcount=1 >report
	expect_report report 'Swept, 150$'
}

# Leaves the members stopped, with 299 appends that only their rings have.
append_to_stopped_members() {
	local writer name
	start_group a b c
	ledger append "$address" solo 300 --method apm --stop-after 1 --stop-after 300 "${auth[@]}" >acks &
	writer=$!
	eventually is_stopped "$writer"
	kill -STOP "${member_of[@]}"
	for name in a b c; do
		eventually is_stopped "${member_of[$name]}"
	done
	kill -CONT "$writer"
	eventually has_logged acks 300 "$writer"
	kill_now "$writer"
}

# appends_need_no_members_cpu SCHEME FAILOVER_AFTER
appends_need_no_members_cpu() {
	prepare "$1"
	member_options+=(--failover-after "$2")
	append_to_stopped_members
	destroy_member a
	kill -CONT "${member_of[b]}" "${member_of[c]}"
	ledger verify "$address" solo 300 "${auth[@]}"
}
