#!/bin/bash
# Other people's software on redis://, unchanged. It is Debian's, unless PYTHON names an interpreter
# with other releases, or NODE_MODULES a folder of npm's.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"
# shellcheck source=tests/support/redis.sh
source "$root/tests/support/redis.sh"

software=$root/tests/redis/software

python_caches_locks_and_limiters_work() {
	serve
	"${PYTHON:-/usr/bin/python3}" -B "$software/python_software.py" "$port"
}

node_works() {
	serve
	NODE_PATH=${NODE_MODULES:-/usr/share/nodejs} node "$software/$1.js" "$port"
}

ruby_works() {
	serve
	ruby "$software/ruby_redis.rb" "$port"
}

php_locks_and_unlocks_its_session() {
	serve
	expect_output 1 php "$software/php_session.php" "$port"
	expect_output 2 php "$software/php_session.php" "$port"
	expect_output PHPREDIS_SESSION:visitor cli keys '*'
	cli info commandstats | grep '^cmdstat_eval'
}

ccache_finds_what_another_has_compiled() {
	serve
	echo 'int answer = 42;' >answer.c
	export CCACHE_REMOTE_STORAGE=redis://127.0.0.1:$port
	CCACHE_DIR=$PWD/first ccache gcc -c answer.c
	CCACHE_DIR=$PWD/second ccache gcc -c answer.c
	CCACHE_DIR=$PWD/second ccache --print-stats | grep -xP 'direct_cache_hit\t1'
}

redis_cli_finds_the_big_keys() {
	serve
	cli mset small 1 large "$(seq -s '' 100)"
	cli --bigkeys | grep -E 'Biggest string found .*large.* has 192 bytes'
	cli --memkeys | grep -E 'Biggest string found .*large'
}

the_exporter_gets_its_figures() {
	command -v prometheus-redis-exporter >/dev/null || skip "the exporter is not installed"
	local scrape_port series
	serve
	cli set brief 1 ex 1000
	cli mget brief absent
	scrape_port=$(python3 -c 'import socket as s; print(s.create_server(("127.0.0.1", 0)).getsockname()[1])')
	prometheus-redis-exporter -redis.addr "127.0.0.1:$port" -web.listen-address "127.0.0.1:$scrape_port" 2>log &
	eventually curl -sf --noproxy '*' -o page "http://127.0.0.1:$scrape_port/metrics"
	for series in 'up 1' 'db_keys{db="db0"} 1' 'db_keys_expiring{db="db0"} 1' 'keyspace_hits_total 1' \
		'commands_total{cmd="set"} 1' 'config_maxclients 4096' 'evicted_keys_total 0'; do
		grep -xF "redis_$series" page
	done
	grep -E '^redis_memory_(used|max)_bytes [1-9]' page
	! grep level=error log || fail "the exporter complains"
}

check python_caches_locks_and_limiters_work
check node_works node_redis
[[ -z ${NODE_MODULES:-} ]] || check node_works npm_software
check ruby_works
check php_locks_and_unlocks_its_session
check ccache_finds_what_another_has_compiled
check redis_cli_finds_the_big_keys
check the_exporter_gets_its_figures
