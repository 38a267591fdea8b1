#!/bin/bash
# `make run-group`: a group of three loses its primary, and that one's pool, under load.
set -euo pipefail
# shellcheck source=tools/scripts/demo-common.sh
source "$(dirname "$0")/demo-common.sh"

declare -A member_of
etcd=
trap 'kill "${member_of[@]}" ${etcd:+"$etcd"} 2>/dev/null || true; wait; rm -rf "$scratch"' EXIT

# Addresses of loopback that nothing else is likely to listen at.
host=127.72.$((RANDOM % 250 + 1)).$((RANDOM % 250 + 1))
export RPKV_STORE=tcp://$host:7301,tcp://$host:7302,tcp://$host:7303

start_member() {
	start_server --pool "$1.pool" --size 64M --listen "tcp://$host:$2" --group demo --member "$1" \
		--etcd "http://$host:7379" "${@:3}"
	member_of[$1]=$server
	server=
}

await() {
	local deadline=$((SECONDS + 60))
	until "$@"; do
		((SECONDS < deadline)) || { echo "Gave up waiting for: $*" >&2 && exit 1; }
		sleep 0.1
	done
}

has_three_copies() {
	[[ $(kvcli stats --json | jq .copies) == 3 ]]
}

has_acknowledged() {
	(($(wc -l <acknowledged) >= $1))
}

write_until_stopped() {
	local number
	for ((number = 0; ; number++)); do
		[[ ! -e stop ]] || return 0
		if kvcli put "key-$number" "$number"; then
			echo "key-$number" >>acknowledged
		fi
	done
}

heading "etcd, and three members"
echo "\$ etcd --listen-client-urls http://$host:7379 ... &"
etcd --data-dir etcd.data --listen-client-urls "http://$host:7379" \
	--advertise-client-urls "http://$host:7379" --listen-peer-urls "http://$host:7380" 2>etcd.log &
etcd=$!
await curl -sfo /dev/null --noproxy '*' "http://$host:7379/health"
start_member a 7301 --bootstrap
start_member b 7302
start_member c 7303
await has_three_copies
show kvcli group

heading "While a client writes, the primary is killed and its pool removed"
: >acknowledged
write_until_stopped &
writer=$!
await has_acknowledged 100
{
	show kill -KILL "${member_of[a]}"
	wait "${member_of[a]}" || true
} 2>/dev/null
show rm a.pool
await has_acknowledged $(($(wc -l <acknowledged) + 100))
show kvcli group

heading "It returns with an empty pool, and catches up"
start_member a 7301
await has_three_copies
touch stop
wait "$writer"
show kvcli group

lost=$(kvcli keys | sort | comm -13 - <(sort acknowledged) | wc -l)
heading "Done. $(wc -l <acknowledged) writes were acknowledged, and $lost of them are lost."
((lost == 0))
