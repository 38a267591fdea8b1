#!/bin/bash
# redis://, with Redis's own clients, and beside Redis itself. tests/redis/ has the Python halves.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"
# shellcheck source=tests/support/redis.sh
source "$root/tests/support/redis.sh"

scenario() {
	run_python scenarios "$1" "$port" "${@:2}"
}

clients_work_unchanged() {
	local password=() login=()
	if [[ $1 == guarded ]]; then
		require_secret
		password=("$(<secret)")
		login=(-a "${password[@]}")
		export REDISCLI_AUTH=${password[0]}
	fi
	serve
	run_python library "$port" "${password[@]}"

	expect_output OK cli set greeting 'hello there'
	expect_output 'hello there' cli get greeting
	expect_output greeting cli --scan --pattern 'gr*'
	seq -f 'SET piped:%g value' 1000 | cli --pipe | grep -x 'errors: 0, replies: 1000'

	for depth in 1 16; do
		redis-benchmark -h 127.0.0.1 -p "$port" "${login[@]}" -t set,get,incr,mset \
			-n 1600 -c 10 -P "$depth" --csv >rates 2>complaints
		expect_output 4 grep -cE '^"(SET|GET|INCR|MSET)' rates
		expect_output '' cat complaints
	done
	expect_output 3200 cli get counter:__rand_int__
}

replies_are_those_of_redis() {
	serve_on "$2"
	start_redis
	run_python same_replies "$port" redis.socket "$1" "${REDIS_COMMANDS:-15000}"
}

is_absent() {
	[[ $(cli exists "$1") == 0 ]]
}

kvcli_shares_values_and_expiry() {
	serve
	head -c 5000 /dev/urandom >value
	expect_output OK cli -x set binary <value
	client get binary | cmp - value
	client put count 41
	expect_output 42 cli incr count
	expect_output 42 client get count
	expect_output -1 cli ttl count

	client put lasting value --ttl 1000s
	(($(cli ttl lasting) > 900 && $(cli ttl lasting) <= 1000))
	client put brief value --ttl 50ms
	expect_output OK cli set fleeting value px 50
	eventually is_absent brief
	eventually is_absent fleeting
	expect_failure 1 'not found|no such' client get fleeting
	expect_output 1 cli expire lasting 5000
	left=$(($(client dump | jq 'select(.key == "lasting").expires_at_ms') / 1000 - EPOCHSECONDS))
	((left > 4900 && left <= 5000))
	client del count
	is_absent count
}

contended_count_is_exact_and_survives_a_kill() {
	serve_on tmpfs --threads 2
	scenario contend 16 1000
	kill_server
	serve
	expect_output 16000 cli get count
	(($(cli ttl count) > 90000))
}

stranger_is_served_nothing() {
	require_secret
	head -c 24 /dev/urandom | base64 >wrong
	serve
	client put key confidential
	scenario stranger
	stop_server
	grep 'wrong secret' server.err
	fold -w 8 secret wrong >pieces
	! grep -aFf pieces server.out server.err || fail "a secret is in the log"
}

unknown_command_leaves_the_connection_open() {
	serve
	scenario unknown
}

oversized_request_is_refused_and_not_held() {
	serve
	scenario oversized "$server"
}

limits_are_exact() {
	serve
	scenario limits
}

full_pool_refuses_writes_until_keys_are_deleted() {
	serve
	scenario full
}

quit_answers_what_came_before_it() {
	serve
	scenario farewell
}

half_closed_client_gets_every_reply() {
	serve
	scenario half_closed
}

misled_client_writes_nothing() {
	serve
	scenario misled
}

busy_key_starves_no_expire() {
	serve
	scenario hot_key
}

admission_has_its_limits() {
	require_secret
	serve_on tmpfs --max-connections 1
	scenario guesser
	scenario one_too_many
}

check clients_work_unchanged open
check clients_work_unchanged guarded
for seed in ${REDIS_SEEDS:-1 2}; do
	check replies_are_those_of_redis "$seed" tmpfs
done
check replies_are_those_of_redis 0 disk
check kvcli_shares_values_and_expiry
check contended_count_is_exact_and_survives_a_kill
check stranger_is_served_nothing
check unknown_command_leaves_the_connection_open
check oversized_request_is_refused_and_not_held
check limits_are_exact
check full_pool_refuses_writes_until_keys_are_deleted
check quit_answers_what_came_before_it
check half_closed_client_gets_every_reply
check misled_client_writes_nothing
check busy_key_starves_no_expire
check admission_has_its_limits
