# shellcheck shell=bash disable=SC2154,SC2034 # `auth` belongs to server.sh, and cases read `etcd`
# An etcd and a group for a case, in a script that has a network namespace of its own. Members are
# called a, b, c and d. `address` lists them all, and `member_of` holds their processes.

declare -A member_of
etcd_url=http://127.0.0.1:2379
group_name='test'
scheme=tcp
members_host=127.0.0.1
pools=.
member_options=()

need_own_network() {
	[[ $isolated ]] || skip "this user may not make network namespaces"
	command -v etcd >/dev/null || skip "etcd is not installed"
	ip link set lo up
}

etcd_is_healthy() {
	curl -sf --noproxy '*' --max-time 2 "${@:2}" "$1/health" | grep -q true
}

# start_etcd [OPTION]...
start_etcd() {
	etcd --data-dir etcd.data --listen-client-urls "$etcd_url" --advertise-client-urls "$etcd_url" \
		--listen-peer-urls http://127.0.0.1:2380 --heartbeat-interval 20 --election-timeout 200 \
		"$@" 2>>etcd.err &
	etcd=$!
	[[ $etcd_url == https* ]] || eventually etcd_is_healthy "$etcd_url"
}

number_of() {
	echo $(($(printf %d "'$1") - 96))
}

address_of() {
	if [[ $scheme == shm ]]; then
		echo "shm://$PWD/$1.sock"
	else
		echo "$scheme://$members_host:730$(number_of "$1")"
	fi
}

# member_command NAME [OPTION]...
member_command() {
	command=(kvserver --pool "$pools/$1.pool" --size 64M --listen "$(address_of "$1")"
		--group "$group_name" --member "$1" --etcd "$etcd_url" "${auth[@]}" "${member_options[@]}" "${@:2}")
}

start_member() {
	local command
	member_command "$@"
	: >server.out
	"${command[@]}" >server.out 2>>server.err &
	server=$!
	member_of[$1]=$server
	eventually server_is_ready
}

# members_in ROLE: their names, on one line.
members_in() {
	client group --json 2>/dev/null | jq -r --arg role "$1" '[.members[] | select(.role == $role).name] | join(" ")'
}

has_in_sync() {
	(($(members_in in-sync | wc -w) == $1))
}

has_role() {
	[[ " $(members_in "$2") " == *" $1 "* ]]
}

# start_group NAME...: the first founds it.
start_group() {
	local name
	address=
	for name; do
		address+=${address:+,}$(address_of "$name")
	done
	start_member "$1" --bootstrap
	for name in "${@:2}"; do
		start_member "$name"
	done
	eventually has_in_sync $(($# - 1))
}

destroy_member() {
	kill_now "${member_of[$1]}"
	rm "$pools/$1.pool"
}
