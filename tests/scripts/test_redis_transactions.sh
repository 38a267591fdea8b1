#!/bin/bash
# Transactions and scripts on redis://. tests/redis/ has the Python halves.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"
# shellcheck source=tests/support/redis.sh
source "$root/tests/support/redis.sh"

# holds SCENARIO [disk]
holds() {
	serve_on "${2:-tmpfs}" --threads 3
	run_python transactions "$1" "$port"
	stop_server
}

patterns_match_as_in_redis() {
	serve
	start_redis
	run_python transactions patterns "$port" redis.socket
}

expiring_keys_are_counted_after_a_restart() {
	serve
	printf '%s\n' 'mset a 1 b 1 c 1' 'expire a 900' 'expire b 900' 'set d 1 ex 900' 'persist b' | cli
	kill_server
	serve
	cli info keyspace | grep 'keys=4,expires=2,'
}

await_transfers() {
	local log
	for log in by_watch by_script by_pipeline audits native; do
		eventually has_logged "$log" $(($(wc -l <"$log") + 10)) "$@"
	done
}

transfers_keep_the_total_exact() {
	local movers=() mover
	serve_on "$1" --threads 3 --listen "shm://$PWD/socket"
	seq 0 7 | sed 's/.*/set account:& 1000/' | cli
	touch by_watch by_script by_pipeline audits native
	run_python transfers "$port" &
	movers+=($!)
	teller "shm://$PWD/socket" >>native &
	movers+=($!)
	for _ in {1..5}; do
		await_transfers "${movers[@]}"
		kill_server
		start_server --pool "$pool" --threads 3 --listen "redis://127.0.0.1:$port" --listen "shm://$PWD/socket"
	done
	await_transfers "${movers[@]}"
	touch stop
	for mover in "${movers[@]}"; do
		wait "$mover"
	done
}

for medium in tmpfs disk; do
	check transfers_keep_the_total_exact "$medium"
	for scenario in write_skew slow_script_on_hot_key many_keys full_pipeline watching; do
		check holds "$scenario" "$medium"
	done
done
for scenario in limits runaway sandbox info; do
	check holds "$scenario"
done
check patterns_match_as_in_redis
check expiring_keys_are_counted_after_a_restart
