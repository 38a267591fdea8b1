#!/bin/bash
# Three servers, each in a network namespace, behind twemproxy with the configuration that we ship.

# The proxy and its clients get a namespace too, so no port or service of this machine is in reach.
if [[ ${1:-} != --isolated ]] && unshare --map-root-user --net true 2>/dev/null; then
	exec unshare --map-root-user --net "$0" --isolated
fi
isolated=${1:-}

# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"

shards=(1 2 3)
writers=(1 2 3 4)
keys_at_once=100
proxy_port=22121
declare -a holder_of server_of

has_own_network() {
	[[ $(readlink "/proc/$1/ns/net") != "$(readlink /proc/self/ns/net)" ]]
}

# A process of its own holds the namespace, which so outlives the server.
make_machine() {
	local n=$1
	unshare --net sleep infinity &
	holder_of[n]=$!
	eventually has_own_network "${holder_of[n]}"
	ip link add name "near$n" type veth peer name far netns "${holder_of[n]}" ||
		skip "this kernel makes no veth pairs"
	ip address add "192.0.2.$((4 * n + 1))/30" dev "near$n"
	ip link set "near$n" up
	nsenter --target "${holder_of[n]}" --net ip -batch - <<-END
		address add $(host_of "$n")/30 dev far
		link set far up
	END
}

host_of() {
	echo "192.0.2.$((4 * $1 + 2))"
}

start_shard() {
	local n=$1
	: >server.out
	nsenter --target "${holder_of[n]}" --net kvserver --pool "shard$n.pool" --size 64M \
		--listen "redis://$(host_of "$n"):730$n" "${auth[@]}" >server.out 2>>server.err &
	server=$!
	server_of[n]=$server
	eventually server_is_ready
}

proxied() {
	redis-cli -h 127.0.0.1 -p "$proxy_port" "$@"
}

start_proxy() {
	local n edits=(-e "s|# redis_auth: \"SECRET\"|redis_auth: \"$(<secret)\"|")
	for n in "${shards[@]}"; do
		edits+=(-e "s/127.0.0.1:730$n/$(host_of "$n"):730$n/")
	done
	sed "${edits[@]}" "$root/tools/twemproxy/nutcracker.yml" >nutcracker.yml
	nutcracker -c nutcracker.yml -a 127.0.0.1 -o proxy.log -p proxy.pid &
	eventually proxied ping
}

# Logs "KEY REPLY" for each write. A key's value is its name behind "of-".
write_until_stopped() {
	local writer=$1 first last_drain=0
	for ((first = 0; !last_drain; first += keys_at_once)); do
		[[ ! -e stop ]] || last_drain=1
		seq -f "key-$writer-%.0f" "$first" $((first + keys_at_once - 1)) >"keys$writer"
		sed 's/.*/SET & of-&/' "keys$writer" | proxied --csv >"replies$writer"
		expect_output "$keys_at_once" wc -l <"replies$writer"
		paste -d ' ' "keys$writer" "replies$writer" >>"log$writer"
	done
}

acknowledged() {
	awk '$2 == "\"OK\"" { print $1 }' log?
}

expect_no_failure_in() {
	expect_output "" sed -n '/"OK"$/!p' "$@"
}

has_acknowledged() {
	(($(acknowledged | wc -l) >= $1))
}

await_writes() {
	eventually has_acknowledged $(($(acknowledged | wc -l) + $1))
}

keys_of() {
	redis-cli -h "$(host_of "$1")" -p "730$1" --scan
}

no_acknowledged_write_is_lost_with_a_shard() {
	local n tool loads=() total
	[[ $isolated ]] || skip "this user may not make network namespaces"
	for tool in nutcracker redis-cli ip; do
		command -v "$tool" >/dev/null || skip "$tool is not installed"
	done
	require_secret
	REDISCLI_AUTH=$(<secret)
	export REDISCLI_AUTH
	ip link set lo up
	for n in "${shards[@]}"; do
		make_machine "$n"
		start_shard "$n"
	done
	start_proxy

	for n in "${writers[@]}"; do
		: >"log$n"
		write_until_stopped "$n" &
		loads+=($!)
	done
	await_writes 2000
	expect_no_failure_in log?

	# Its keys are refused, not moved, and the other shards go on.
	kill_now "${server_of[2]}"
	await_writes 2000
	grep -q ERROR log? || fail "no write failed while a shard was away"

	start_shard 2
	await_writes 2000
	touch stop
	for n in "${loads[@]}"; do
		wait "$n"
	done
	expect_no_failure_in replies?

	acknowledged | sort >written
	xargs -n 500 redis-cli -h 127.0.0.1 -p "$proxy_port" mget <written >values
	sed 's/^/of-/' written | cmp - values || fail "an acknowledged write is lost"

	total=$(wc -l <written)
	for n in "${shards[@]}"; do
		keys_of "$n" | sort -u >"held$n"
		(($(wc -l <"held$n") > total / 8)) ||
			fail "shard $n holds only $(wc -l <"held$n") of $total keys"
	done
	expect_output "" uniq -d <(sort held?)
}

check no_acknowledged_write_is_lost_with_a_shard
