#!/bin/bash
# Secrets that may only read, rotating secrets and certificates, and showing and ending clients.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"
# shellcheck source=tests/support/certificates.sh
source "$root/tests/support/certificates.sh"
# shellcheck source=tests/support/redis.sh
source "$root/tests/support/redis.sh"
# shellcheck source=tests/support/group_load.sh
source "$root/tests/support/group_load.sh"

new_secret() {
	head -c 24 /dev/urandom | base64 >"$1.new"
	mv "$1.new" "$1"
}

# serve_at SCHEME [OPTION]...
serve_at() {
	local listener=$1://127.0.0.1:0 identity=()
	need_tmpfs
	[[ $1 != shm ]] || listener=shm://$PWD/socket
	[[ $1 != ofi ]] || need_ofi
	[[ $1 != tls ]] || use_tls
	start_server --pool "$tmpfs/pool" --size 64M --listen "$listener" "${identity[@]}" "${@:2}"
}

as_reader() {
	kvcli --store "$address" --auth-file reader "$@"
}

a_reader_reads_and_changes_nothing() {
	local change before
	require_secret
	new_secret reader
	serve_at "$1" --read-auth-file reader
	client history 1M
	client put key value
	before=$(client stats --json | jq -c '[.position, .pool_bytes, .history_bytes]')
	expect_output value as_reader get key
	expect_output key as_reader keys
	expect_output "$(client dump)" as_reader scan
	expect_output "$(client dump)" as_reader dump
	as_reader check
	as_reader copy backup.pool
	for change in 'put key other' 'put key other --append' 'put key other --method gpspm' 'del key' \
		'del --all' 'grow 128M' 'history 0' upgrade 'get key --writer name' 'clients kill 1'; do
		# shellcheck disable=SC2086 # it has several words
		expect_failure 3 'may only read' as_reader $change
	done
	expect_failure 3 'may only read' as_reader --method apm put key other
	expect_failure 3 'one-sided' as_reader --reads one-sided get key
	expect_failure 3 'may only read' eval 'head -c 100000 /dev/zero | as_reader put large'
	expect_output "$before" eval "client stats --json | jq -c '[.position, .pool_bytes, .history_bytes]'"

	as_reader follow >changes &
	eventually eval 'client put later 1 && test -s changes'
	! grep "$tmpfs/pool" "/proc/$!/maps" || fail "a reader maps the pool"
}

a_redis_reader_changes_nothing() {
	require_secret
	new_secret reader
	serve_on tmpfs --read-auth-file reader
	run_python reader "$port"
}

bad_secrets_are_refused_at_the_start() {
	new_secret one
	cp one same
	expect_failure 2 'give --auth-file too' kvserver --pool pool --size 64M --read-auth-file one
	expect_failure 2 'lets it write' kvserver --pool pool --size 64M --auth-file one --read-auth-file same
}

# The writers take no failure. They write by messages, and where they can through leases.
rotation_fails_no_operation() {
	new_secret first
	cp first second
	cp first own
	serve_at "$1" --threads 2 --auth-file first --auth-file second
	auth=(--auth-file own)
	start_ledgers "${@:2}"
	for _ in {1..5}; do
		await_writes
		cp own old
		new_secret second
		[[ $1 != tls ]] || issue server ca
		reload "$server" 'reread the secrets'
		cp second own
		await_writes
		cp second first
		reload "$server" 'reread the secrets'
		expect_failure 3 "not the server's" kvcli --store "$address" --auth-file old get key
	done
	await_writes
	(($(grep -c 'dismissed a client: its secret was withdrawn (from .' server.err) >= 5))
	verify_ledgers
}

a_withdrawn_secret_loses_its_connections() {
	local idle
	new_secret first
	new_secret second
	serve_on tmpfs --auth-file first --auth-file second
	kvcli --store "$address" --auth-file first history 1M
	kvcli --store "$address" --auth-file <(cat second) follow >changes 2>follower.err &
	follower=$!
	exec {idle}<>"/dev/tcp/127.0.0.1/$port" {kept}<>"/dev/tcp/127.0.0.1/$port"
	printf 'AUTH %s\r\n' "$(<second)" >&"$idle"
	printf 'AUTH %s\r\n' "$(<first)" >&"$kept"
	read -r -u "$idle" && read -r -u "$kept"
	eventually eval "kvcli --store $address --auth-file first put key 1 && test -s changes"
	cp first second
	reload "$server" 'reread the secrets'
	timeout 10 cat <&"$idle"
	! wait "$follower" || fail "the follower ended well"
	grep "not the server's" follower.err
	printf 'PING\r\n' >&"$kept"
	read -r -u "$kept"
	[[ $REPLY == +PONG* ]]
}

bad_new_files_leave_the_old_in_force() {
	require_secret
	serve_at tls
	cp secret old
	: >secret
	reload "$server" 'keeps its old .* is empty'
	new_secret secret
	cp server.key good.key
	echo nonsense >server.key
	reload "$server" 'keeps its old .*cannot use the key'
	issue server ca IP:127.0.0.1 0
	reload "$server" 'keeps its old .* has expired'
	kvcli --store "$address" --auth-file old put key value
	expect_failure 3 "not the server's" client get key

	make_authority next
	issue server next
	reload "$server" 'reread the secrets'
	expect_failure 3 'local issuer' client get key
	expect_output value client --tls-ca next.pem get key
}

field_of() {
	client clients --json | jq -r --arg name "$1" "select(.name == \$name).$2"
}

has_done_much() {
	client clients --json | jq -se --arg name "$1" 'any(.name == $name and .operations > 100 and .bytes_in > 1000)' >/dev/null
}

clients_are_shown_and_ended() {
	local id hammer
	serve_on tmpfs --listen "shm://$PWD/socket"
	{ echo 'client setname hammer' && yes 'incr count'; } | cli --pipe &>/dev/null &
	hammer=$!
	kvcli --store "shm://$PWD/socket" --writer $'odd name\n' load <(yes '{"key":"k","value":"v"}') &
	eventually has_done_much hammer
	eventually has_done_much 'odd name\n'
	expect_output "pid:$!,uid:$EUID" field_of 'odd name\n' peer
	client clients | grep -E '^ +[0-9]+  127.0.0.1:[0-9]+ +write +redis .* hammer$'
	cli client list | grep -E '^id=[0-9]+ addr=pid:.* name=odd\?name\? .* user=default .*protocol=rpkv'

	expect_output OK cli client kill "$(field_of hammer peer)"
	wait "$hammer" || true
	eventually prints '' field_of hammer id
	id=$(field_of 'odd name\n' id)
	client clients kill "$id"
	eventually prints '' cli client list id "$id"
	eventually has_done_much 'odd name\n'
	expect_output 1 cli client kill id "$(field_of 'odd name\n' id)" type normal
	expect_output 0 cli client kill id "$id"
	expect_failure 1 'no client has' client clients kill "$id"
	expect_failure 2 'only a server' kvcli --store "$pool" clients
	grep -E 'dismissed a client: another client asked for that \(from 127.0.0.1:[0-9]+\)' server.err
}

a_dismissed_client_gets_its_answers() {
	serve
	run_python scenarios dismissed "$port"
}

one_too_many_is_told_at_once() {
	local held
	serve_on tmpfs --max-connections 1
	exec {held}<>"/dev/tcp/127.0.0.1/$port"
	printf 'PING\r\n' >&"$held"
	read -r -u "$held"
	expect_failure 3 'raise --max-connections' timeout 20 kvcli --store "$address" --timeout 1h get key
	[[ $(cli ping 2>&1) == *'ERR max number of clients reached'* ]]
	exec {held}>&-
	eventually client put key value
}

for scheme in tcp tls shm ofi; do
	check a_reader_reads_and_changes_nothing "$scheme"
	check rotation_fails_no_operation "$scheme"
done
check rotation_fails_no_operation shm --method apm
check a_redis_reader_changes_nothing
check bad_secrets_are_refused_at_the_start
check a_withdrawn_secret_loses_its_connections
check bad_new_files_leave_the_old_in_force
check clients_are_shown_and_ended
check a_dismissed_client_gets_its_answers
check one_too_many_is_told_at_once
