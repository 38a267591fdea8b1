#!/bin/bash
# Checks that each folder includes only the project headers that it may. Run it at the top.
set -euo pipefail

may_include() {
	local source=$1 header=$2
	[[ $header == kv/base/* ]] && return
	case $source in
	tests/*) true ;;
	kv/base/*) false ;;
	kv/*) [[ $header == kv/* ]] ;;
	transport/*) [[ $header == transport/* ]] ;;
	server/*) [[ $header =~ ^(server|kv|transport)/ ]] ;;
	client/*) [[ $header =~ ^(client|kv|transport)/ ]] ;;
	tools/kvbench/wire*) [[ $header =~ ^(tools/|transport/|kv/pool\.h$) ]] || is_public "$header" ;;
	tools/*) [[ $header == tools/* ]] || is_public "$header" ;;
	*) is_public "$header" ;;
	esac
}

is_public() {
	[[ $1 == client/rpkv.h || $1 == server/rpkv_server.h ]]
}

# Prints the project header that an include names, searching as the compiler does; or nothing.
resolve() {
	local source=$1 name=$2 folder
	for folder in "${source%/*}" . kv/base client server; do
		if [[ -f $folder/$name ]]; then
			realpath --relative-to=. "$folder/$name"
			return
		fi
	done
}

breaks_system_rule() {
	local source=$1 name=$2
	case $name in
	librpma.h | infiniband/* | rdma/*) [[ $source != transport/* && $source != tests/* ]] ;;
	sys/socket.h) [[ $source == kv/* && $source != kv/base/* ]] ;;
	*) false ;;
	esac
}

status=0
while IFS=: read -r source line text; do
	name=${text#*[\"<]}
	name=${name%%[\">]*}
	header=$(resolve "$source" "$name")
	if [[ -n $header ]]; then
		may_include "$source" "$header" && continue
	else
		breaks_system_rule "$source" "$name" || continue
	fi
	echo "$source:$line: this folder may not include ${header:-$name}" >&2
	status=1
done < <(grep -HnE '^\s*#\s*include\s*["<]' "$@")
exit "$status"
