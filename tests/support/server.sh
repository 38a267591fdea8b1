# shellcheck shell=bash
# One kvserver for a case. `server` is its process, and `address` is where it listens. Clients
# pass "${auth[@]}", which require_secret fills.

auth=()

require_secret() {
	head -c 24 /dev/urandom | base64 >secret
	auth=(--auth-file "$PWD/secret")
}

start_server() {
	server_arguments=("$@")
	: >server.out
	kvserver "$@" "${auth[@]}" >server.out 2>>server.err &
	server=$!
	eventually server_is_ready
	read -r _ address <server.out
}

start_tcp_server() {
	start_server --listen tcp://127.0.0.1:0 "$@"
}

server_is_ready() {
	is_alive "$server" || fail "kvserver ended before it was ready"
	grep -q '^ready ' server.out
}

stop_server() {
	kill -TERM "$server"
	wait "$server" || fail "kvserver ended with status $? on SIGTERM"
}

kill_server() {
	is_alive "$server" || fail "kvserver had already ended"
	kill_now "$server"
}

restart_server() {
	start_server "${server_arguments[@]}"
}

client() {
	kvcli --store "$address" "${auth[@]}" "$@"
}

# stat_of STORE NAME: one field of the store's statistics.
stat_of() {
	kvcli --store "$1" "${auth[@]}" stats --json | grep -oE "\"$2\": *\"?[^\",}]*" |
		sed -E 's/^[^:]*: *"?//'
}

# run_client_suite ADDRESS METHOD [auto|one-sided|served]
run_client_suite() {
	CMOCKA_MESSAGE_OUTPUT=TAP test_client "$1" "$2" "${3:-auto}" "${auth[@]:1}" |
		sed -E '/^(# )?ok /d; /^1\.\./d'
}
