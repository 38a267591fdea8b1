#!/bin/bash
# Groups of real servers with a real etcd, as operators and clients meet them.

if [[ ${1:-} != --isolated ]] && unshare --map-root-user --net true 2>/dev/null; then
	exec unshare --map-root-user --net "$0" --isolated
fi
isolated=${1:-}

# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"
# shellcheck source=tests/support/kvcli.sh
source "$root/tests/support/kvcli.sh"
# shellcheck source=tests/support/group.sh
source "$root/tests/support/group.sh"
# shellcheck source=tests/support/group_load.sh
source "$root/tests/support/group_load.sh"
# shellcheck source=tests/support/certificates.sh
source "$root/tests/support/certificates.sh"
# shellcheck source=tests/release/mixed.sh
source "$root/tests/release/mixed.sh"

# With a scheme the pools are on tmpfs, and otherwise on the disk.
prepare() {
	need_own_network
	if (($# > 0)); then
		[[ $1 != ofi ]] || need_ofi
		if [[ $1 == tls ]]; then
			use_tls
			member_options+=("${identity[@]}")
		fi
		need_tmpfs
		scheme=$1 pools=$tmpfs
	fi
	start_etcd
}

members_join_with_the_founders_data() {
	local name
	prepare "$1"
	require_secret
	ln -s "$pools/a.pool" a.pool
	numbered_records 20000 200 >records
	kvcli --store "$pools/a.pool" create --size 200M
	kvcli --store a.pool load records
	head -c 1000000 /dev/urandom | kvcli --store a.pool put large
	kvcli --store a.pool put brief v --ttl 1h
	kvcli --store a.pool dump | sort >before
	start_group a b c
	for name in b c a; do
		client group promote "$name"
		expect_output "$name" members_in primary
		client dump | sort | cmp - before
		eventually has_in_sync 2
		# Several segments' worth, which goes to the backups one-sided where that is on offer.
		numbered_records 2000 $((4000 + $(number_of "$name"))) | client load
		client dump | sort >before
	done
	expect_output "$(stat_of "$(address_of a)" pool_id)" stat_of "$(address_of c)" pool_id
}

the_client_suite_passes() {
	prepare "$1"
	member_options=(--threads 2 --failover-after 10s)
	start_group a b
	run_client_suite "$address" auto served
}

# A member shows the first of its secrets to the others, so the new one goes there in a second step.
members_rotate_their_secrets_and_certificates() {
	local step name epoch
	prepare tls
	require_secret
	cp secret next
	cp secret own
	member_options+=(--auth-file next --failover-after 5s)
	start_group a b c
	auth=(--auth-file own)
	start_ledgers
	epoch=$(client group --json | jq .epoch)
	head -c 24 /dev/urandom | base64 >new
	for step in 'cp new next; issue server ca' 'cp secret next; cp new secret; cp new own' 'cp new next'; do
		await_writes
		eval "$step"
		for name in b a c; do
			reload "${member_of[$name]}" 'reread the secrets'
		done
	done
	eventually grep -q 'its secret was withdrawn' server.err
	await_writes
	eventually has_in_sync 2
	expect_output "$epoch" eval 'client group --json | jq .epoch'
	kvcli --store "$(address_of b)" --auth-file own clients | grep ' member '
	verify_ledgers
}

a_backup_says_what_it_is_and_sends_clients_on() {
	prepare
	start_group a b
	kvcli --store "$(address_of b)" put key value
	expect_output value kvcli --store "$(address_of a)" get key
	expect_output primary stat_of "$(address_of b),$(address_of a)" role
	expect_output 2 stat_of "$address" copies
	eventually prints in-sync stat_of "$(address_of b)" role
	expect_output "$(stat_of "$address" position)" stat_of "$(address_of b)" position
	expect_output '[1,["a","b"],["primary","in-sync"]]' \
		jq -c '[.epoch, [.members[].name], [.members[].role]]' <(client group --json)
	expect_failure 3 'only messages' client --method apm put key value
	expect_failure 2 'give it some size' client history 0
	expect_failure 1 'no member z' client group promote z
	expect_failure 2 'first promote' client group remove a
	kvcli --store alone.pool put key value
	expect_output alone stat_of alone.pool role
	expect_failure 3 'in no group' kvcli --store alone.pool group
}

a_client_in_clear_is_told_that_the_primary_has_tls() {
	prepare tls
	start_group a
	start_member b --listen tcp://127.0.0.1:7400
	eventually has_in_sync 1
	expect_failure 3 "primary is at $(address_of a).*into TLS" \
		kvcli --store tcp://127.0.0.1:7400 --timeout 2s put key value
}

a_rescued_pool_has_the_appends_in_its_rings() {
	local name
	prepare shm
	append_to_stopped_members
	for name in a b c; do
		kill_now "${member_of[$name]}"
	done
	cp "$pools/b.pool" before
	kvcli --store "$pools/b.pool" --read-only copy free.pool
	ledger verify free.pool solo 300
	cmp before "$pools/b.pool"
}

an_emptied_member_keeps_off_a_ring_that_is_still_held() {
	local writer
	prepare shm
	member_options=(--failover-after 300ms --min-copies 1)
	start_group a b
	ledger append "$address" solo 300 --method apm --stop-after 100 >acks &
	writer=$!
	eventually is_stopped "$writer"
	kill_now "${member_of[b]}"
	kvbench run --store "$address" -p recordcount=10 -p operationcount=400 -p readproportion=0 \
		-p updateproportion=1 -p fieldcount=1 -p fieldlength=500000 >/dev/null
	start_member b
	eventually has_in_sync 1
	grep -q 'empties its pool' server.err
	eventually prints in-sync stat_of "$(address_of b)" role
	expect_output 1 stat_of "$(address_of b)" client_leases
	kill -CONT "$writer"
	wait "$writer"
	client group promote b
	ledger verify "$address" solo 300 --sync
	eventually prints 0 stat_of "$address" client_leases
}

a_released_client_works_with_the_primary() {
	"$root/tests/release/build-1.0.sh"
	need_1.0
	prepare "$1"
	start_group a b
	from 1.0 ledger append "$(address_of a)" old 300 --method "$2" >acks
	from 1.0 expect_failure 3 'not its primary' kvcli --store "$(address_of b)" --timeout 300ms get old/1
	client group promote b
	from 1.0 ledger verify "$(address_of b)" old 300
}

clients_leave_a_paused_primary() {
	prepare "$@"
	member_options=(--failover-after 300ms)
	start_group a b c
	start_ledgers --retry
	await_writes
	kill -STOP "${member_of[a]}"
	PATIENCE_SECONDS=20 await_writes
	kill -CONT "${member_of[a]}"
	eventually has_role a in-sync
	verify_ledgers
}

a_rolling_restart_fails_no_call() {
	local name
	prepare "$@"
	member_options=(--failover-after 3s)
	start_group a b c
	start_ledgers
	for name in a b c; do
		client group promote "$([[ $name == a ]] && echo b || echo a)"
		await_writes
		server=${member_of[$name]} stop_server
		start_member "$name"
		await_writes
		eventually has_in_sync 2
	done
	verify_ledgers
}

a_healthy_group_needs_no_etcd() {
	prepare
	member_options=(--failover-after 2s)
	start_group a b c
	start_ledgers
	kill_now "$etcd"
	# At once, when the primary may not have noticed yet; and again when it has.
	if client --timeout 1s group promote b; then fail "b was promoted"; fi
	eventually grep -q 'a: cannot reach etcd' server.err
	expect_failure 3 'while etcd is down' client group promote b
	await_writes
	# Longer than any lease, and with a backup that restarts meanwhile.
	server=${member_of[c]} stop_server
	start_member c
	sleep 3
	await_writes
	expect_output a members_in primary
	verify_ledgers
}

# In etcd's place is a server that logs each request, and has no answer to any.
a_primary_that_hears_nobody_asks_to_drop_nobody() {
	prepare
	start_group a b
	kill_now "$etcd"
	kill -STOP "${member_of[b]}"
	python3 -m http.server --bind 127.0.0.1 2379 >/dev/null 2>requests &
	eventually grep -q 'a: cannot serve until' server.err
	eventually has_logged requests $(($(wc -l <requests) + 8))
	kill_now "${member_of[b]}"
	grep -q /v3/kv/range requests || fail "it does not look for etcd"
	! grep -q /v3/kv/txn requests || fail "it asked for a swap"
}

too_few_copies_refuse_writes_and_serve_reads() {
	prepare
	member_options=(--failover-after 300ms)
	start_group a b
	client put key old
	destroy_member b
	expect_failure 4 'did not answer' client --timeout 1s put key pending
	expect_failure 3 'min-copies' client put other value
	expect_output old client get key
	expect_output 1 stat_of "$address" copies
	start_member b
	eventually client put other value
	expect_output pending client get key
}

a_follower_goes_on_with_the_next_primary() {
	local follower position
	prepare
	member_options=(--failover-after 300ms)
	start_group a b c
	position=$(stat_of "$address" position)
	kvcli --store "$address" follow --from "$position" >changes &
	follower=$!
	client put first 1
	eventually grep -q first changes
	destroy_member a
	client put second 2
	eventually grep -q second changes
	is_alive "$follower"
	expect_output $'first\nsecond' jq -r .key changes
}

a_group_is_refounded_from_what_is_left() {
	prepare
	member_options=(--failover-after 300ms --min-copies 1)
	start_group a b
	client put kept v
	kill_now "${member_of[b]}"
	client put lost v
	destroy_member a
	start_member b
	expect_failure 3 'primary' client --timeout 1s get kept
	expect_messages 0 client group
	expect_said 'hears no primary'
	expect_messages 0 client group promote b --force
	expect_said 'is lost'
	expect_output v client get kept
	expect_failure 1 '' client get lost
	client group remove a
	expect_output '["b"]' jq -c '[.members[].name]' <(client group --json)
}

a_lost_etcd_is_not_refilled_by_bootstrap() {
	prepare
	start_group a b
	client put key value
	kill_now "$etcd"
	kill_now "${member_of[a]}"
	rm -r etcd.data
	start_etcd
	start_member a --bootstrap
	eventually grep -q 'a: waits for group test, which the arbiter has lost' server.err
	kvcli --store "$(address_of b)" group promote b --force
	kill_now "${member_of[a]}"
	start_member a
	eventually has_role a in-sync
	expect_output value client get key
}

a_primary_that_has_lost_etcd_and_a_backup_can_be_forced() {
	prepare
	member_options=(--failover-after 300ms --min-copies 1)
	start_group a b
	client put key value
	kill_now "$etcd"
	rm -r etcd.data
	start_etcd
	eventually grep -q 'a: the arbiter has lost the group' server.err
	destroy_member b
	eventually grep -q 'a: cannot serve until' server.err
	expect_output a members_in primary
	client group promote a --force
	expect_output value client get key
}

# Many file systems give the copy the inode that was just freed.
a_restored_pool_does_not_pass_for_the_listed_one() {
	prepare
	member_options=(--failover-after 300ms)
	start_group a b
	client put key old
	cp b.pool backup.pool
	client put key new
	kill -STOP "${member_of[a]}"
	destroy_member b
	kill_now "${member_of[a]}"
	cp backup.pool b.pool
	start_member b
	expect_failure 3 'primary' client --timeout 2s get key
	start_member a
	eventually has_role b in-sync
	expect_output new client get key
}

members_may_differ_in_their_patience() {
	prepare
	address=$(address_of a),$(address_of b)
	start_member a --bootstrap --failover-after 10s
	start_member b --failover-after 1s
	eventually has_in_sync 1
	sleep 3
	expect_output 1 jq .epoch <(client group --json)
}

free_bytes_are_those_of_the_smallest_member() {
	local bound=$((64 << 20))
	prepare
	address=$(address_of a)
	start_member a --bootstrap --size 128M
	eventually has_role a primary
	(($(stat_of "$address" free_bytes) > bound)) || fail "the founder has too little room"
	start_member b
	eventually has_in_sync 1
	(($(stat_of "$address" free_bytes) < bound)) || fail "it offers room that a backup lacks"
}

pipelined_puts_of_one_key_keep_their_order() {
	local name
	prepare tcp
	start_group a b
	seq 3000 | awk '{ printf "{\"key\":\"k%d\",\"value\":\"%d\"}\n", $1 % 3, $1 }' | client load
	for name in b a; do
		expect_output 3000 client get k0
		expect_output 2998 client get k1
		expect_output 2999 client get k2
		expect_output 3 stat_of "$address" keys
		client group promote "$name"
		eventually has_in_sync 1
	done
}

a_long_patience_is_forgotten_once_it_has_run_out() {
	prepare
	member_options=(--min-copies 1)
	address=$(address_of a)
	start_member a --bootstrap --failover-after 5s
	client put key value
	for timeout in 20s 4s; do
		kill_now "${member_of[a]}"
		start_member a --failover-after 100ms
		expect_output value client --timeout "$timeout" get key
	done
}

a_members_pool_opens_alone_only_for_reading() {
	prepare
	start_group a b
	client put key value
	server=${member_of[b]} stop_server
	expect_output value kvcli --store b.pool get key
	kvcli --store b.pool check
	expect_failure 3 'belongs to a group' kvcli --store b.pool put key other
	expect_failure 3 'belongs to a group' kvserver --pool b.pool --listen tcp://127.0.0.1:0
	kvcli --store b.pool copy free.pool
	kvcli --store free.pool put key other
}

# expect_refusal STATUS PATTERN NAME [OPTION]...
expect_refusal() {
	local command
	member_command "${@:3}"
	expect_failure "$1" "$2" timeout 20 "${command[@]}"
}

bad_settings_change_nothing() {
	local roster
	need_own_network
	require_secret
	expect_refusal 3 'cannot reach etcd' a --bootstrap
	[[ ! -e a.pool ]] || fail "a pool was left"
	start_etcd
	kvcli --store a.pool create --size 200M
	kvbench load --store a.pool -p recordcount=90000 >/dev/null
	expect_refusal 2 'holds data.*--bootstrap' a
	member_options=(--min-copies 1)
	start_group a
	roster=$(client group --json | jq -c '[.members[].name]')

	expect_refusal 2 'larger one' b
	[[ ! -e b.pool ]] || fail "a pool was left"
	kvcli --store b.pool create --size 200M --max-value 2M
	expect_refusal 2 'max-value 1048576' b
	kvcli --store c.pool create --size 200M
	head -c 24 /dev/urandom | base64 >wrong
	auth=(--auth-file wrong)
	expect_refusal 3 'same --auth-file' c
	auth=(--auth-file secret)
	kvcli --store c.pool put other data
	expect_refusal 3 'other data' c
	kvcli --store c.pool put more data
	expect_refusal 2 'advertise' d --advertise tcp://0.0.0.0:7304
	expect_refusal 2 'min-copies' d --min-copies 4
	expect_failure 2 'needs a name' kvserver --pool d.pool --group 'a b' --member d --etcd "$etcd_url"
	expect_failure 2 'etcd' kvserver --pool d.pool --group test --member d
	expect_failure 2 'name it with --group' kvserver --pool d.pool --bootstrap
	expect_refusal 2 'running already' d --member a
	expect_output "$roster" jq -c '[.members[].name]' <(client group --json)
}

a_primary_with_a_wrong_secret_does_not_take_over() {
	prepare
	require_secret
	member_options=(--failover-after 20s)
	start_group a b
	kill_now "${member_of[a]}"
	head -c 24 /dev/urandom | base64 >wrong
	auth=(--auth-file wrong)
	expect_refusal 3 'member b.*same --auth-file' a
}

etcd_call() {
	curl -sf --noproxy '*' --cacert etcd.pem --cert etcd.pem --key etcd.key "$etcd_url/v3/auth/$1" -d "$2" >/dev/null
}

etcd_may_ask_for_tls_and_a_token() {
	local tls=(--etcd-ca etcd.pem --etcd-cert etcd.pem --etcd-key etcd.key)
	need_own_network
	# Without a common name, which etcd's gateway refuses once it has users.
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /O=test \
		-addext subjectAltName=IP:127.0.0.1 -keyout etcd.key -out etcd.pem 2>/dev/null
	etcd_url=https://127.0.0.1:2379
	start_etcd --cert-file etcd.pem --key-file etcd.key --client-cert-auth --trusted-ca-file etcd.pem
	eventually etcd_call user/add '{"name": "root", "password": "right"}'
	etcd_call role/add '{"name": "root"}'
	etcd_call user/grant '{"user": "root", "role": "root"}'
	etcd_call enable '{}'
	printf 'root:wrong\n' >user
	expect_refusal 3 'TLS.*--etcd-ca' a --bootstrap
	expect_refusal 3 'refuses this member' a --bootstrap "${tls[@]}"
	expect_refusal 3 'refuses this member' a --bootstrap "${tls[@]}" --etcd-user-file user
	printf 'root:right\r\n' >user
	member_options=("${tls[@]}" --etcd-user-file user)
	start_group a b
	# A restart ends its tokens.
	kill_now "$etcd"
	start_etcd --cert-file etcd.pem --key-file etcd.key --client-cert-auth --trusted-ca-file etcd.pem
	eventually client --timeout 3s group promote b
	expect_output b members_in primary
}

redis_at() {
	redis-cli -h 127.0.0.1 -p "$@"
}

prepare_for_haproxy() {
	prepare
	command -v haproxy >/dev/null || skip "haproxy is not installed"
	require_secret
	REDISCLI_AUTH=$(<secret)
	export REDISCLI_AUTH
}

# start_haproxy PORT MEMBER...: with the shipped settings, until it has found the backups.
start_haproxy() {
	local name place=0 edits=(-e "s/127.0.0.1:6379/127.0.0.1:$1/")
	for name in "${@:2}"; do
		edits+=(-e "s/192.0.2.$((++place)):6379/127.0.0.1:640$(number_of "$name")/")
	done
	sed "${edits[@]}" -e /192.0.2/d "$root/tools/haproxy/haproxy.cfg" >"haproxy$1.cfg"
	RPKV_SECRET=$REDISCLI_AUTH haproxy -f "haproxy$1.cfg" 2>"haproxy$1.err" &
	eventually prints $((place - 1)) grep -c 'is DOWN' "haproxy$1.err"
}

redis_clients_reach_the_primary_through_haproxy() {
	local name
	prepare_for_haproxy
	address=$(address_of a),$(address_of b),$(address_of c)
	for name in a b c; do
		start_member "$name" --bootstrap --failover-after 300ms \
			--listen "redis://127.0.0.1:640$(number_of "$name")"
		eventually has_role a primary
	done
	eventually has_in_sync 2
	expect_output OK redis_at 6401 set key value
	[[ $(redis_at 6402 set key other) == READONLY*7301* ]] || fail "a backup took a write"
	[[ $(redis_at 6402 get key) == READONLY* ]] || fail "a backup answered a read"
	expect_output master eval 'redis_at 6401 role | head -n 1'
	expect_output 'slave 127.0.0.1 7301' eval 'redis_at 6402 role | head -n 3 | xargs'
	redis_at 6401 info | grep -q '^connected_slaves:2'
	redis_at 6402 info | grep -q '^role:slave'

	start_haproxy 6379 a b c
	eventually prints 1 redis_at 6379 incr counter
	expect_output 2 redis_at 6379 wait 1 0
	expect_output OK redis_at 6379 eval "return redis.call('mset', 'x', redis.call('get', 'key'), 'y', #redis.call('keys', '*'))" 0
	[[ $(redis_at 6402 eval 'return 1' 0) == READONLY* ]] || fail "a backup ran a script"
	destroy_member a
	eventually prints 1 redis_at 6379 get counter
	expect_output 'value 2' eval 'redis_at 6379 mget x y | xargs'
	expect_output 2 redis_at 6379 incr counter
}

# start_shard PORT FOUNDER OTHER: a group of two, with an HAProxy at that port.
start_shard() {
	local name
	group_name=shard$1
	address=$(address_of "$2"),$(address_of "$3")
	for name in "$2" "$3"; do
		start_member "$name" --bootstrap --min-copies 1 \
			--listen "redis://127.0.0.1:640$(number_of "$name")"
		eventually has_role "$2" primary
	done
	eventually has_in_sync 1
	start_haproxy "$@"
}

sharded_values() {
	seq 200 | sed 's/^/get key/' | redis_at 22121 | xargs
}

twemproxy_shards_over_groups() {
	local first second
	prepare_for_haproxy
	start_shard 6381 a b
	start_shard 6382 c d
	sed -e "s|# redis_auth: \"SECRET\"|redis_auth: \"$REDISCLI_AUTH\"|" -e /127.0.0.1:7303/d \
		-e s/127.0.0.1:730/127.0.0.1:638/ "$root/tools/twemproxy/nutcracker.yml" >nutcracker.yml
	nutcracker -c nutcracker.yml -a 127.0.0.1 -o proxy.log -p proxy.pid &
	eventually prints PONG redis_at 22121 ping
	seq 200 | sed 's/.*/set key& &/' | redis_at 22121 >/dev/null
	first=$(redis_at 6381 dbsize) second=$(redis_at 6382 dbsize)
	((first > 0 && second > 0 && first + second == 200)) || fail "they hold $first and $second keys"
	destroy_member a
	destroy_member c
	eventually prints "$(seq 200 | xargs)" sharded_values
}

metrics_tell_of_a_lost_copy() {
	prepare
	member_options=(--failover-after 300ms)
	address=$(address_of a)
	start_member a --bootstrap --metrics 127.0.0.1:9204
	start_member b
	eventually has_in_sync 1
	curl -s --noproxy '*' http://127.0.0.1:9204/metrics >page
	promtool check metrics <page
	diff <(awk '$2 == "TYPE" && /rpkv_group/ { print $3 }' page | sort) \
		<(cut -s -d'|' -f2 "$root/docs/metrics.md" | grep -oP '\x60\Krpkv_group_\w+(?=\x60)' | sort)
	grep -qx 'rpkv_group_copies 2' page
	destroy_member b
	eventually eval 'curl -s --noproxy "*" http://127.0.0.1:9204/metrics >page &&
		grep -q "^rpkv_group_member_lag_seconds{member=\"b\"} [1-9]" page'
	grep -qx 'rpkv_group_copies 1' page
}

for each in tcp shm ofi; do
	check members_join_with_the_founders_data "$each"
done
check the_primary_is_destroyed_under_load tls 2 300ms
check members_rotate_their_secrets_and_certificates
check a_client_in_clear_is_told_that_the_primary_has_tls
check the_client_suite_passes tcp
check the_client_suite_passes shm
check a_backup_says_what_it_is_and_sends_clients_on
check the_primary_is_destroyed_under_load tcp 20 300ms
check_variant the_primary_is_destroyed_under_load shm 20 300ms
check appends_need_no_members_cpu shm 1s
check large_shipments_go_one_sided shm
check large_shipments_go_one_sided ofi
check a_rescued_pool_has_the_appends_in_its_rings
check an_emptied_member_keeps_off_a_ring_that_is_still_held
check a_released_client_works_with_the_primary tcp auto
check a_released_client_works_with_the_primary shm apm
check clients_leave_a_paused_primary
check clients_leave_a_paused_primary shm
check a_rolling_restart_fails_no_call
check a_rolling_restart_fails_no_call shm
check a_healthy_group_needs_no_etcd
check a_primary_that_hears_nobody_asks_to_drop_nobody
check too_few_copies_refuse_writes_and_serve_reads
check a_follower_goes_on_with_the_next_primary
check a_group_is_refounded_from_what_is_left
check a_lost_etcd_is_not_refilled_by_bootstrap
check a_primary_that_has_lost_etcd_and_a_backup_can_be_forced
check a_restored_pool_does_not_pass_for_the_listed_one
check members_may_differ_in_their_patience
check free_bytes_are_those_of_the_smallest_member
check pipelined_puts_of_one_key_keep_their_order
check a_long_patience_is_forgotten_once_it_has_run_out
check a_members_pool_opens_alone_only_for_reading
check bad_settings_change_nothing
check a_primary_with_a_wrong_secret_does_not_take_over
check etcd_may_ask_for_tls_and_a_token
check redis_clients_reach_the_primary_through_haproxy
check twemproxy_shards_over_groups
check metrics_tell_of_a_lost_copy
