# shellcheck shell=bash
# What the demonstrations share: a scratch folder and one server, both gone on exit.

PATH=${BUILD:?}/bin:$PATH
unset RPKV_STORE
memory=
server=
scratch=$(mktemp -d "${scratch_parent:-${TMPDIR:-/tmp}}/rpkv-demo.XXXXXX")
trap 'stop_server || true; rm -rf "$scratch" ${memory:+"$memory"}' EXIT
cd "$scratch" || exit

heading() {
	printf '\n== %s\n' "$*"
}

show() {
	echo "\$ $*"
	"$@"
}

# Sets `address` to where the server listens.
start_server() {
	echo "\$ kvserver $* &"
	mkfifo announcement
	kvserver "$@" >announcement &
	server=$!
	exec 3<announcement
	rm announcement
	read -r -t 60 _ address <&3
	echo "ready $address"
}

stop_server() {
	local stopping=$server
	[[ -n $stopping ]] || return 0
	server=
	kill "$stopping"
	wait "$stopping"
}
