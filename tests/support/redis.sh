# shellcheck shell=bash disable=SC2154,SC2034 # `root` and `tmpfs` belong to others, and cases read `address`
# A kvserver with a redis:// listener, for a case.

# serve_on tmpfs|disk [OPTION OF KVSERVER]...: sets `port` for Redis clients, and `address` for kvcli.
serve_on() {
	if [[ -z ${pool:-} ]]; then
		pool=$PWD/pool
		[[ $1 == disk ]] || { need_tmpfs && pool=$tmpfs/pool; }
		kvcli --store "$pool" create --size 64M --max-value 1M
	fi
	start_tcp_server --pool "$pool" "${@:2}" --listen redis://127.0.0.1:0
	eventually grep -q redis:// server.out
	address=$(grep -oE 'tcp://[0-9.:]+' server.out)
	port=$(sed -nE 's|.*redis://[0-9.]+:([0-9]+).*|\1|p' server.out)
}

serve() {
	serve_on tmpfs
}

cli() {
	redis-cli -h 127.0.0.1 -p "$port" "$@"
}

# Redis itself, at redis.socket.
start_redis() {
	redis-server --port 0 --unixsocket redis.socket --save '' --databases 1 --slowlog-log-slower-than -1 >redis.log &
	eventually grep -qi 'ready to accept' redis.log
}

# Debian's own Python is the one that has python3-redis.
run_python() {
	/usr/bin/python3 -B "$root/tests/redis/$1.py" "${@:2}"
}
