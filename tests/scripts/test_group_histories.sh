#!/bin/bash
# Three machines, each a network namespace with a member and a node of etcd. Clients' histories stay
# linearizable while one of them is killed, paused or cut off.

if [[ ${1:-} != --isolated ]] && unshare --map-root-user --net true 2>/dev/null; then
	exec unshare --map-root-user --net "$0" --isolated
fi
isolated=${1:-}

# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"
# shellcheck source=tests/support/group.sh
source "$root/tests/support/group.sh"

names=(a b c)
declare -A holder_of etcd_of

host_of() {
	echo "192.0.2.$(number_of "$1")"
}

address_of() {
	echo "tcp://$(host_of "$1")"
}

on() {
	nsenter --target "${holder_of[$1]}" --net "${@:2}"
}

has_own_network() {
	[[ $(readlink "/proc/$1/ns/net") != "$(readlink /proc/self/ns/net)" ]]
}

make_machine() {
	unshare --net sleep infinity &
	holder_of[$1]=$!
	eventually has_own_network "${holder_of[$1]}"
	ip link add name "to_$1" master switch up type veth \
		peer name wire address "02:00:00:00:00:0$1" netns "${holder_of[$1]}" ||
		skip "this kernel makes no veth pairs"
	on "$1" ip -batch - <<-END
		link set lo up
		address add $(host_of "$1")/24 dev wire
		link set wire up
	END
}

start_etcd_node() {
	local host name cluster=
	host=$(host_of "$1")
	for name in "${names[@]}"; do
		cluster+=${cluster:+,}$name=http://$(host_of "$name"):2380
	done
	nsenter --target "${holder_of[$1]}" --net etcd --name "$1" --data-dir "$1.etcd" \
		--initial-cluster "$cluster" --heartbeat-interval 50 --election-timeout 500 \
		--listen-peer-urls "http://$host:2380" --initial-advertise-peer-urls "http://$host:2380" \
		--listen-client-urls "http://$host:2379" --advertise-client-urls "http://$host:2379" \
		2>>etcd.err &
	etcd_of[$1]=$!
}

# Each asks its own machine's node first.
member_command() {
	command=(nsenter --target "${holder_of[$1]}" --net kvserver --pool "$pools/$1.pool" --size 64M
		--listen "$(address_of "$1")" --group test --member "$1" --failover-after 300ms --no-auth
		--etcd "http://$(host_of "$1"):2379,$etcd_url" "${@:2}")
}

# route FROM TO right|wrong: frames for a wrong hardware address are lost without a word.
route() {
	on "$1" ip neighbour replace "$(host_of "$2")" dev wire \
		lladdr "02:00:00:00:00:$([[ $3 == right ]] && echo "0$2" || echo ff)"
}

# route_all NAME out|in|both right|wrong: between that machine and the others. Clients reach all.
route_all() {
	local other
	for other in "${names[@]}"; do
		[[ $other == "$1" || $2 == in ]] || route "$1" "$other" "$3"
		[[ $other == "$1" || $2 == out ]] || route "$other" "$1" "$3"
	done
}

answers_of_each_client() {
	echo >&"${clients[1]}"
	read -r answers <&"${clients[0]}"
}

has_answers() {
	answers_of_each_client
	((answers >= $1))
}

await_answers() {
	answers_of_each_client
	eventually has_answers $((answers + 20))
}

# In the others' view, since a primary that is cut off has one of its own.
is_given_up() {
	local other address=
	for other in "${names[@]}"; do
		[[ $other == "$1" ]] || address+=${address:+,}$(address_of "$other")
	done
	has_role "$1" down
}

# A primary that is cut off describes its group again once it knows that it cannot serve. It still
# takes itself for the primary, and a client that asks it first must get past that.
expect_to_get_past() {
	eventually kvcli --store "$(address_of "$1")" --timeout 300ms group >/dev/null 2>&1
	kvcli --store "$(address_of "$1"),$address" --timeout 30s put past "$1"
}

# play FAULT primary|in-sync
play() {
	local victim clients_process answers
	victim=$(members_in "$2" | cut -d ' ' -f 1)
	round=$((round + 1))
	coproc clients { exec group_history "$address" "$round"; }
	clients_process=$!
	await_answers
	case $1 in
	kill | destroy) kill_now "${member_of[$victim]}" && kill_now "${etcd_of[$victim]}" ;;
	pause) kill -STOP "${member_of[$victim]}" "${etcd_of[$victim]}" ;;
	*) route_all "$victim" "$1" wrong ;;
	esac
	eventually is_given_up "$victim"
	await_answers
	[[ $1 != both || $2 != primary ]] || expect_to_get_past "$victim"
	case $1 in
	kill | destroy)
		[[ $1 == kill ]] || rm "$pools/$victim.pool"
		start_etcd_node "$victim"
		eventually etcd_is_healthy "http://$(host_of "$victim"):2379"
		start_member "$victim"
		;;
	pause) kill -CONT "${member_of[$victim]}" "${etcd_of[$victim]}" ;;
	*) route_all "$victim" "$1" right ;;
	esac
	eventually has_in_sync 2
	await_answers
	eval "exec ${clients[1]}>&-"
	wait "$clients_process" || fail "round $round, $1 of the $2 member $victim, failed"
}

histories_are_linearizable() {
	local name fault round=0
	need_own_network
	need_tmpfs
	pools=$tmpfs
	ip link add name switch up type bridge || skip "this kernel makes no bridges"
	ip address add 192.0.2.9/24 dev switch
	etcd_url=
	for name in "${names[@]}"; do
		make_machine "$name"
		start_etcd_node "$name"
		etcd_url+=${etcd_url:+,}http://$(host_of "$name"):2379
	done
	for name in "${names[@]}"; do
		eventually etcd_is_healthy "http://$(host_of "$name"):2379"
	done
	start_group "${names[@]}"
	for fault in kill destroy pause out in both; do
		play "$fault" primary
		play "$fault" in-sync
	done
}

check histories_are_linearizable
