#!/bin/bash
# What a listener, a log and a pool's file give away. transport/admission_cases.c has who is admitted.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"

# A refusal is a verdict of 16 bytes. On ofi:// it follows the provider's header of 32.
declare -A refusal_bytes=([tcp]=16 [ofi]=48)

start_guarded_server() {
	scheme=$1
	[[ $scheme != ofi ]] || need_ofi
	need_tmpfs
	require_secret
	head -c 24 /dev/urandom | base64 >wrong
	kvcli --store "$tmpfs/pool" create --size 64M
	kvcli --store "$tmpfs/pool" put key confidential
	start_server --pool "$tmpfs/pool" --listen "$scheme://127.0.0.1:0"
}

# tapped ARGUMENT OF KVCLI...: leaves the connection's bytes in `sent` and `received`.
tapped() {
	local tap status=0
	: >tap.port
	wiretap "${address##*:}" secret >tap.port &
	tap=$!
	eventually test -s tap.port
	kvcli --store "$scheme://127.0.0.1:$(<tap.port)" "$@" || status=$?
	wait "$tap" || fail "the wiretap failed"
	return "$status"
}

# expect_no_secret_in FILE...: not even eight letters of either secret.
expect_no_secret_in() {
	local status=0
	fold -w 8 secret wrong >pieces
	grep -laFf pieces "$@" || status=$?
	((status == 1)) || fail "a secret is in that file, or it is missing"
}

expect_only_a_refusal() {
	expect_output "${refusal_bytes[$scheme]}" stat -c %s received
}

secret_is_neither_sent_nor_logged() {
	start_guarded_server "$1"
	tapped "${auth[@]}" get key >client.log 2>&1
	# The tap does see what is sent.
	grep -qa confidential received
	expect_no_secret_in sent received
	tapped --auth-file wrong get key >>client.log 2>&1 && fail "a wrong secret was admitted"
	client stats --json >>client.log
	stop_server
	grep -q 'not admitted' server.err
	expect_no_secret_in sent received client.log server.out server.err "$tmpfs/pool"
}

# Nothing but the refusal comes back: no data and no memory key, whatever follows the greeting.
stranger_gets_only_a_refusal() {
	local reads=$2
	start_guarded_server "$1"
	expect_output confidential tapped "${auth[@]}" --reads "$reads" get key
	mv sent session
	expect_failure 3 'secret' tapped --auth-file wrong --reads "$reads" get key
	expect_only_a_refusal
	expect_failure 3 'secret' tapped --reads "$reads" get key
	expect_only_a_refusal

	exec 4<>"/dev/tcp/127.0.0.1/${address##*:}"
	cat session >&4
	# The server may reset the connection, since it leaves the requests unread.
	timeout --foreground 30 cat <&4 >received || (($? == 1))
	expect_only_a_refusal
	eventually grep -q replay server.err
	expect_output confidential client get key
}

pools_are_private_under_any_umask() {
	umask 0
	kvcli --store created create --size 64M
	kvcli --store created put a b
	kvcli --store created copy copied
	kvcli --store created copy --salvage salvaged
	start_tcp_server --pool served --size 64M
	client copy fetched
	for pool in created copied salvaged served fetched; do
		expect_output 600 stat -c %a "$pool"
	done
}

silent_strangers_take_no_clients_place() {
	local first stranger
	require_secret
	start_tcp_server --pool pool --size 64M --max-connections 1
	exec {first}<>"/dev/tcp/127.0.0.1/${address##*:}"
	for _ in {1..400}; do
		# shellcheck disable=SC2034 # it only stays open
		exec {stranger}<>"/dev/tcp/127.0.0.1/${address##*:}"
	done
	client --timeout 5s put a b
	timeout 5 cat <&"$first"
}

connections_beyond_the_limit_are_refused() {
	start_tcp_server --pool pool --size 64M --max-connections 1
	kvbench load --store "$address" --workload a -threads 2 --timeout 1s 2>error >report &&
		fail "both threads were served"
	grep -q 'raise --max-connections' server.err
	grep -q 'raise --max-connections' error
	eventually client put a b
}

blank_secret_is_refused() {
	printf ' \n\n' >blank
	expect_failure 2 'empty' kvserver --pool pool --size 64M --auth-file blank
}

check secret_is_neither_sent_nor_logged tcp
check secret_is_neither_sent_nor_logged ofi
check stranger_gets_only_a_refusal tcp served
check stranger_gets_only_a_refusal ofi one-sided
check pools_are_private_under_any_umask
check silent_strangers_take_no_clients_place
check connections_beyond_the_limit_are_refused
check blank_secret_is_refused
