#!/bin/bash
# Checks the order of the layers, that no files use each other in a circle, and the folders' sizes.
# Run it at the top, with the C sources and headers, and the library's objects in OBJECTS.
set -euo pipefail

MOST_FILES=16

# In each part, a line's folders use only those on earlier lines. docs/design.md draws this.
KV='kv/base
kv/machine
kv/format
kv/wire
kv/table
kv/order
kv/pool
kv/log
kv/read
kv/reclaim
kv/write
kv/engine
kv/session'
TRANSPORT='kv/base kv/machine
transport/auth
transport
transport/channel
transport/tcp transport/shm transport/rdma transport/ofi
transport/schemes'
CLIENT="$KV transport transport/auth
client
client/embedded client/remote
client/api"
SERVER="$KV transport transport/auth
server/redis/base
server/redis/lua
server/redis/commands
server/redis server/group server/threads
server"

is_below() {
	local layers=$1 lower=$2 upper=$3 line seen=false
	while read -r line; do
		[[ " $line " == *" $upper "* ]] && { $seen; return; }
		[[ " $line " == *" $lower "* ]] && seen=true
	done <<<"$layers"
	false
}

may_include() {
	local from=${1%/*} header=$2 to=${2%/*}
	[[ $from == "$to" ]] && return
	[[ $from == server/* && $header == server/rpkv_server.h ]] && return
	case $from in
	tests/*) true ;;
	kv/*) is_below "$KV" "$to" "$from" ;;
	transport*) is_below "$TRANSPORT" "$to" "$from" ;;
	client/python/*) is_public "$header" ;;
	client*) is_below "$CLIENT" "$to" "$from" ;;
	server*) is_below "$SERVER" "$to" "$from" ;;
	tools/kvbench/wire) [[ $to =~ ^(tools/.*|kv/(base|pool)|transport)$ ]] || is_public "$header" ;;
	tools/*) [[ $to =~ ^(tools/.*|kv/(base|machine))$ ]] || is_public "$header" ;;
	*) is_public "$header" ;;
	esac
}

is_public() {
	[[ $1 == client/rpkv.h || $1 == server/rpkv_server.h || $1 == kv/base/rpkv_base.h ]]
}

breaks_system_rule() {
	local source=$1 name=$2
	case $name in
	librpma.h | infiniband/* | rdma/*) [[ $source != transport/* && $source != tests/* ]] ;;
	sys/socket.h) [[ $source == kv/* && $source != kv/base/* ]] ;;
	*) false ;;
	esac
}

# Prints "SOURCE LINE NAME HEADER" for each include. HEADER is found as the compiler finds it, and
# is left out for one of the system's.
list_includes() {
	local source line text name folder header
	grep -HnE '^\s*#\s*include\s*["<]' "$@" | while IFS=: read -r source line text; do
		name=${text#*[\"<]}
		name=${name%%[\">]*}
		header=
		for folder in "${source%/*}" . kv/base client server; do
			[[ -z $header && -f $folder/$name ]] && header=${folder}/$name
		done
		echo "$source $line $name ${header#./}"
	done
}

check_order() {
	local source line name header status=0
	while read -r source line name header; do
		if [[ -n $header ]]; then
			may_include "$source" "$header" && continue
		else
			breaks_system_rule "$source" "$name" || continue
		fi
		echo "$source:$line: this folder may not include ${header:-$name}" >&2
		status=1
	done
	return "$status"
}

# Prints "USER DEFINER" for each symbol that one object takes from another.
list_uses() {
	nm --portability --print-file-name --extern-only "$@" | tr -d : | awk '
		$3 == "U" { uses[$1 " " $2] }
		$3 != "U" { definer[$2] = $1 }
		END { for (use in uses) { split(use, part); if (part[2] in definer) print part[1], definer[part[2]] } }'
}

check_no_circle() {
	local pairs
	pairs=$(cat)
	[[ -n $pairs ]] || { echo "found no $1 to check" >&2 && return 1; }
	tsort <<<"$pairs" >/dev/null || { echo "these $1 form a circle; move what they share below them" >&2 && return 1; }
}

check_sizes() {
	printf '%s\n' "$@" | sed -n 's|/[^/]*\.c$||p' | sort | uniq -c | awk -v most="$MOST_FILES" '
		$1 > most { print $2 " has " $1 " C files; split it, to at most " most >"/dev/stderr"; large = 1 }
		END { exit large }'
}

read -ra objects <<<"${OBJECTS:?}"
includes=$(list_includes "$@")
status=0
check_order <<<"$includes" || status=1
awk 'NF == 4 { print $1, $4 }' <<<"$includes" | check_no_circle includes || status=1
list_uses "${objects[@]}" | check_no_circle calls || status=1
check_sizes "$@" || status=1
exit "$status"
