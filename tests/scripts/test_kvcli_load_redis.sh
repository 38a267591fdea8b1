#!/bin/bash
# kvcli load redis://, from a real redis-server on loopback.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"
# shellcheck source=tests/support/kvcli.sh
source "$root/tests/support/kvcli.sh"
unset REDISCLI_AUTH

free_port() {
	python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}

redis_is_ready() {
	is_alive "$redis" || fail "redis-server ended: $(<redis.log)"
	grep -qi 'ready to accept' redis.log
}

# start_redis [OPTION]...: sets `redis`, `port` and `url`.
start_redis() {
	port=$(free_port)
	url=redis://127.0.0.1:$port
	: >redis.log
	redis-server --port "$port" --bind 127.0.0.1 -::1 --unixsocket redis.socket --save '' "$@" >redis.log &
	redis=$!
	eventually redis_is_ready
}

cli() {
	redis-cli -s redis.socket "$@"
}

# Runs the commands on standard input, none of which may fail.
fill() {
	cli --pipe >filled || fail "$(<filled)"
}

numbered_strings() {
	seq 0 $(($1 - 1)) | awk '{ printf "SET key-%06d value-%06d\n", $1, $1 }' | fill
}

# load STATUS [URL] [OPTION]...
load() {
	expect_messages "$1" client load "${2:-$url}" "${@:3}"
	[[ ! -s out ]] || fail "load printed $(<out)"
}

expect_unsaid() {
	! grep -qE -- "$1" err || fail "/$1/ is in: $(<err)"
}

expiry_of() {
	client get "$1" --json | jq '.expires_at_ms // 0'
}

# expect_expiry KEY [SKEW]: never before Redis's. It is later by the time that the load took, at most.
expect_expiry() {
	local late=$(($(expiry_of "$1") - $(cli pexpiretime "$1") - ${2:-0}))
	((late >= -2 && late < 600000)) || fail "the expiry of $1 is off by $late ms"
}

# in_between WORD COMMAND: sets `url` to a relay, which runs COMMAND just before the first WORD passes.
in_between() {
	python3 - "$port" "$@" >relay.port <<-'PYTHON' &
		import socket, subprocess, sys, threading
		port, word, command = int(sys.argv[1]), sys.argv[2].encode(), sys.argv[3]
		listener = socket.create_server(("127.0.0.1", 0))
		print(listener.getsockname()[1], flush=True)
		near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
		def answer():
		    try:
		        while data := far.recv(65536):
		            near.sendall(data)
		    finally:
		        near.shutdown(socket.SHUT_WR)
		threading.Thread(target=answer, daemon=True).start()
		while data := near.recv(65536):
		    if command and word in data:
		        at = data.index(word)
		        far.sendall(data[:at])
		        subprocess.run(["bash", "-c", command], stdout=subprocess.DEVNULL, check=True)
		        data, command = data[at:], None
		    try:
		        far.sendall(data)
		    except OSError:
		        pass
	PYTHON
	eventually test -s relay.port
	url=redis://127.0.0.1:$(<relay.port)
}

strings_arrive_and_the_source_stays() {
	local before
	empty_store "$1"
	start_redis --enable-debug-command local
	numbered_strings 5000
	before=$(cli debug digest && cli info persistence | grep changes_since)
	load 0
	expect_output 'kvcli: loaded 5000 records' cat err
	diff <(numbered_records 5000) <(sorted_dump "$address")
	[[ $before == "$(cli debug digest && cli info persistence | grep changes_since)" ]]
}

any_bytes_arrive() {
	address=pool
	start_redis
	python3 -c 'import random, sys; random.seed(1); sys.stdout.buffer.write(random.randbytes(1 << 20))' >value
	cli -x set largest <value
	fill <<-E
		SET "\\x00\\xff %s\\r\\n" "a\\x00b"
		SET "" nameless
		SET empty ""
		SET number 42
		SET $(printf 'k%.0s' {1..4096}) longest
	E
	load 0
	expect_said 'created the pool'
	expect_said 'loaded 6 records$'
	client get largest | cmp - value
	client dump | grep -Fx '{"key_base64":"AP8gJXMNCg==","value":"a\u0000b"}'
	expect_output nameless client get ''
	expect_output '' client get empty
	expect_output 42 client get number
	expect_output longest client get "$(printf 'k%.0s' {1..4096})"
}

expiries_arrive() {
	empty_store "$1"
	start_redis
	fill <<<$'SET stays a\nSET hour b EX 3600\nSET aeons c PXAT 9000000000000000000'
	client put stays old --ttl 1h
	load 0
	expect_output 0 expiry_of stays
	expect_expiry hour
	expect_output c client get aeons
}

# The store's clock is a day from Redis's, and kvcli's is wrong in the other direction.
clocks_may_differ() {
	local day=$((86400 * $1))
	cc -shared -fPIC -x c -o skew.so - <<-'C'
		#include <stdlib.h>
		#include <sys/syscall.h>
		#include <time.h>
		#include <unistd.h>
		int clock_gettime(clockid_t clock, struct timespec *now)
		{
			const int result = (int)syscall(SYS_clock_gettime, clock, now);
			if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE)
				now->tv_sec += atoi(getenv("SKEW"));
			return result;
		}
	C
	start_redis
	cli set hour value ex 3600
	SKEW=$day LD_PRELOAD=$PWD/skew.so empty_store served
	SKEW=$((-day)) LD_PRELOAD=$PWD/skew.so load 0
	expect_expiry hour $((day * 1000))
}

other_types_are_named() {
	empty_store embedded
	start_redis
	seq -f 'RPUSH list-%g item' 500 | fill
	fill <<<$'HSET "a\\nhash\\x1b" f v\nSADD set m\nZADD sorted 1 m\nXADD stream * f v\nSET string v'
	load 0
	expect_said "key 'a\\\\nhash\\\\x1b': left, as its type is hash"
	expect_said 'left 500 keys of type list, of which only the first'
	expect_output 4 grep -cE 'left 1 key of type (hash|set|zset|stream)$' err
	expect_output 20 grep -c 'its type is list' err
	expect_output 'kvcli: loaded 1 record' tail -n 1 err
}

bytes_sent() {
	cli info stats | sed -nE 's/^total_net_output_bytes:([0-9]+).*/\1/p'
}

what_is_too_long_is_named() {
	empty_store embedded
	start_redis
	fill <<<"SETRANGE huge 30000000 x
		SETRANGE over 1048576 x
		SETRANGE fits 1048575 x
		SET $(printf 'k%.0s' {1..4097}) v"
	load 3
	expect_said "key 'huge': the value has 30000001 bytes and the store's limit is 1048576; .*--max-value"
	expect_said "key 'over': the value has 1048577 bytes"
	expect_said "key 'k{100,200}\.\.\.': the key has 4097 bytes"
	expect_said 'refused 2 keys whose value is too long'
	expect_said 'loaded 1 record and refused 3$'
	expect_output fits client keys
	(($(bytes_sent) < 2000000))
}

memory_is_bounded() {
	local peak_kib
	need_tmpfs
	kvcli --store "$tmpfs/pool" create --size 200M
	start_tcp_server --pool "$tmpfs/pool"
	start_redis
	seq -f 'SETRANGE value-%g 999999 x' 100 | fill
	cli eval "local tail = string.rep('k', 1e6) for i = 1, 100 do redis.call('SET', i .. tail, '') end" 0
	peak_kib=$(python3 -c 'import resource, subprocess, sys
subprocess.run(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)' kvcli -s "$address" load "$url" 2>err)
	expect_said 'loaded 100 records and refused 100$'
	((peak_kib < 60000)) || fail "load took $peak_kib KiB"
}

# Each word is a step of the load, before which the keys change.
keys_change_before() {
	empty_store embedded
	start_redis
	printf 'SET %s old\n' deleted expired retyped grown rewritten | fill
	fill <<<'RPUSH now-string item'
	cat >changes <<-E
		DEL deleted retyped
		PEXPIREAT expired 1
		SADD retyped member
		SETRANGE grown 30000000 x
		SET rewritten new EX 3600
		SET now-string new
	E
	in_between "$1" 'redis-cli -s redis.socket --pipe <changes'
	load 3
	expect_said "key 'retyped': left, as its type is set"
	expect_said "key 'grown': the value has (at least 1048577|30000001) bytes"
	expect_said '2 keys expired or went away'
	expect_said 'loaded 2 records and refused 1$'
	expect_output new client get now-string
	expect_output new client get rewritten
	expect_expiry rewritten
	(($(bytes_sent) < 2000000))
}

# The key is rewritten after its first reads have reached Redis, and before its value is asked for.
value_and_expiry_belong_together() {
	local login=
	empty_store embedded
	start_redis
	cli acl setuser reader on '>word' '~*' +@read
	[[ $1 == transaction ]] || login=reader:word@
	cli set key old
	in_between GETRANGE 'redis-cli -s redis.socket set key new ex 3600'
	load 0 "redis://$login${url#*//}"
	expect_output new client get key
	expect_expiry key
	if [[ -n $login ]]; then
		expect_said 'refused MULTI'
		expect_said 'refused INFO'
		cli info commandstats | grep '^cmdstat_getrange:calls=2,'
	fi
}

redis_may_be_out_of_memory() {
	empty_store embedded
	start_redis
	numbered_strings 3000
	cli config set maxmemory 1
	load 0
	diff <(numbered_records 3000) <(sorted_dump "$address")
}

passwords_are_taken_and_never_shown() {
	local place word='s3cret:@/% +' encoded='s3cret%3A%40%2f%25%20+'
	empty_store embedded
	start_redis
	place=127.0.0.1:$port
	fill <<<$'SET mine 1\nSET theirs 2'
	REDISCLI_AUTH=needless load 0
	cli acl setuser 'a@b' on '>s3cret@/' '~mine' +@all
	cli acl setuser blind on '>s3cret' '~*' +scan
	cli config set requirepass "$word"

	load 0 "redis://:$encoded@$place"
	load 0 "redis://$encoded@$place/"
	REDISCLI_AUTH=$word load 0
	REDISCLI_AUTH=$word load 0 "redis://default:@$place"
	REDISCLI_AUTH=wrong load 0 "redis://default:$encoded@$place"
	load 3 "redis://a%40b:s3cret@/@$place"
	expect_said "key 'theirs': the user may not read it"
	expect_said 'loaded 1 record and refused 1$'

	address=missing
	while read -r status pattern arguments; do
		read -ra words <<<"$arguments"
		expect_messages "$status" client "${words[@]}"
		expect_said "$pattern"
		expect_unsaid s3cret
	done <<-E
		3 NOAUTH.*REDISCLI_AUTH load $url
		3 refused.the.user.or.password load redis://:s3cret@$place
		3 NOPERM.*@read load redis://blind:s3cret@$place
		2 %25 load redis://:s3cret%@$place
		2 valid.host load redis://user:s3cret
		2 valid.host load redis://$place?password=s3cret
		2 database's.number load redis://$place/0?password=s3cret
		2 TLS load rediss://:s3cret@$place
		2 scheme load redis+sentinel://:s3cret@$place
		2 scheme load reids://:s3cret@$place
		2 --format load redis://:s3cret@$place --format mdb
		2 unexpected load file redis://:s3cret@$place
		2 unknown.command redis://:s3cret@$place
		2 cannot.be.the.store load -s redis://:s3cret@$place
		2 cannot.be.the.store copy redis://:s3cret@$place
		2 not.a.time load --timeout redis://:s3cret@$place
		2 not.a.format load --format redis://:'s3cret@$place
		2 unknown.option.*--help load --url=redis://:s3cret@$place
	E
	kill_now "$redis"
	# This one's error repeats the password.
	start_redis --rename-command AUTH ''
	REDISCLI_AUTH=s3cret load 3
	expect_unsaid s3cret
	[[ ! -e missing ]]
}

databases_are_chosen_and_mentioned() {
	address=pool
	start_redis
	load 3 "$url/16"
	expect_said 'out of range.*database that it has'
	[[ ! -e pool ]]
	load 0
	expect_said 'created the pool'
	for database in {0..7}; do
		cli -n "$database" set "in-$database" value
	done
	load 0 "$url/3"
	expect_said 'left 7 other databases with keys: 0 \(1 key\), 1 .*, 2 [^,]*, 4 .*, \.\.\.;'
	expect_output in-3 client keys
}

ipv6_is_reached() {
	grep -qs '^0*1 ' /proc/net/if_inet6 || skip "there is no ::1"
	empty_store embedded
	start_redis
	cli -n 1 set key value
	load 0 "redis://[::1]:$port/1"
	expect_output value client get key
}

cluster_is_up() {
	[[ $(cli cluster info) == *cluster_state:ok* ]]
}

cluster_node_is_mentioned() {
	empty_store embedded
	start_redis --cluster-enabled yes --cluster-port "$(free_port)"
	cli cluster addslotsrange 0 16383
	eventually cluster_is_up
	numbered_strings 100
	load 0
	expect_said "only its share of a cluster's keys"
	diff <(numbered_records 100) <(sorted_dump "$address")
}

absent_source_creates_no_pool() {
	address=pool
	start_redis
	kill -STOP "$redis"
	load 3 "$url" --timeout 200ms
	expect_said 'did not answer within 200 ms; .*--timeout'
	kill_now "$redis"
	load 3
	expect_said "cannot reach $url: Connection refused; check"
	[[ ! -e pool ]]
}

# stranger BYTES COUNT PATTERN: a server that sends BYTES so many times, and closes.
stranger() {
	address=pool
	python3 - "$@" >stranger.port <<-'PYTHON' &
		import socket, sys
		listener = socket.create_server(("127.0.0.1", 0))
		print(listener.getsockname()[1], flush=True)
		peer = listener.accept()[0]
		peer.recv(100)
		peer.sendall(sys.argv[1].encode().decode("unicode_escape").encode() * int(sys.argv[2]))
	PYTHON
	eventually test -s stranger.port
	load 3 "redis://127.0.0.1:$(<stranger.port)"
	expect_said "$3"
	[[ ! -e pool ]]
}

# source_fails_midway SIGNAL PATTERN
source_fails_midway() {
	empty_store served
	start_redis
	numbered_strings 5000
	# Keys are read in the order of SCAN, so this one comes after several pages.
	in_between "$(cli --scan | sed -n 4000p)" "kill -$1 $redis"
	load 3 "$url" --timeout 2s
	expect_said "$2"
	expect_said "^kvcli: loaded $(stat_of "$address" keys) records, then stopped$"
}

full_pool_stops_the_load() {
	empty_store embedded
	start_redis
	seq -f 'SETRANGE value-%g 999999 x' 80 | fill
	load 3
	expect_said "key 'value-[0-9]+': .*full"
	expect_output "kvcli: loaded $(stat_of pool keys) records, then stopped" tail -n 1 err
}

for kind in embedded served; do
	check strings_arrive_and_the_source_stays "$kind"
	check expiries_arrive "$kind"
done
check any_bytes_arrive
check clocks_may_differ 1
check clocks_may_differ -1
check other_types_are_named
check what_is_too_long_is_named
check memory_is_bounded
check keys_change_before STRLEN
check keys_change_before MULTI
check value_and_expiry_belong_together transaction
check value_and_expiry_belong_together without
check redis_may_be_out_of_memory
check passwords_are_taken_and_never_shown
check databases_are_chosen_and_mentioned
check ipv6_is_reached
check cluster_node_is_mentioned
check absent_source_creates_no_pool
check stranger 'HTTP/1.1 400 Bad Request\r\n' 1 'as a Redis does'
check stranger ':1\r\n' 1 'as a Redis does'
check stranger + 2000000 'as a Redis does'
check stranger '' 0 'without an answer'
check source_fails_midway KILL 'lost the connection'
check source_fails_midway STOP 'did not answer'
check full_pool_stops_the_load
