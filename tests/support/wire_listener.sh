# shellcheck shell=bash
# One `kvbench wire` listener for a case. It shares `server`, `address` and `auth` with server.sh.
# shellcheck disable=SC2154,SC2034

# start_wire_listener ADDRESS [OPTION]...
start_wire_listener() {
	: >server.out
	kvbench wire --listen "$@" "${auth[@]}" >server.out 2>>server.err &
	server=$!
	eventually server_is_ready
	read -r _ address <server.out
}

# A run fails unless its last bytes arrived, so success says that the operation works.
wire() {
	kvbench wire --connect "$address" "${auth[@]}" --time 10ms --warmup 2ms --timeout 60s "$@"
}

# wire_columns NAME,NAME... OPTION...: those columns of each row that completed an operation.
wire_columns() {
	local names=$1
	shift
	wire --csv "$@" | awk -F, -v names="$names" '
		NR == 1 { for (i = 1; i <= NF; i++) at[$i] = i; count = split(names, wanted); next }
		$at["operations"] > 0 {
			row = $at[wanted[1]]
			for (i = 2; i <= count; i++) row = row "," $at[wanted[i]]
			printf "%s%s", separator, row
			separator = " "
		}'
}
