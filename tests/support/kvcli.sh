# shellcheck shell=bash
# What kvcli's tests share.

# empty_store embedded|served [OPTION OF CREATE]...: sets `address`.
empty_store() {
	address=pool
	client create --size 64M "${@:2}"
	if [[ $1 == served ]]; then
		start_tcp_server --pool pool
	fi
}

# numbered_records COUNT [PADDING]: JSON Lines, sorted, as dump writes them.
numbered_records() {
	awk -v count="$1" -v width="${2:-0}" 'BEGIN {
		while (length(padding) < width) padding = padding "x"
		for (i = 0; i < count; i++)
			printf "{\"key\":\"key-%06d\",\"value\":\"value-%06d%s\"}\n", i, i, padding
	}'
}

sorted_dump() {
	kvcli --store "${1:-$address}" dump | LC_ALL=C sort
}

# expect_messages STATUS COMMAND...: leaves its output in `out` and its messages in `err`.
expect_messages() {
	local status=0
	"${@:2}" >out 2>err || status=$?
	((status == $1)) || fail "${*:2}: status $status, not $1: $(<err)"
}

expect_said() {
	grep -qE -- "$1" err || fail "no /$1/ in: $(<err)"
}
