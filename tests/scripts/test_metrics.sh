#!/bin/bash
# kvserver's metrics and its log.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"

serve() {
	start_server --metrics 127.0.0.1:0 "$@"
	eventually grep -q '^metrics ' server.out
	url=$(sed -n 's/^metrics //p' server.out)
}

fetch() {
	curl --silent --show-error --noproxy '*' --max-time 30 "$@"
}

scrape() {
	fetch --fail "$url" >page
}

# The sum of the page's samples that begin with the text.
total() {
	PREFIX=$1 awk 'index($0, ENVIRON["PREFIX"]) == 1 { sum += $NF; seen = 1 }
		END { if (seen) printf "%.0f\n", sum; else print "no such sample" }' page
}

comes_to() {
	scrape
	[[ $(total "$2") == "$1" ]]
}

refusals() {
	echo "rpkv_refused_connections_total{listener=\"$1\",reason=\"$2\"}"
}

# Each connection may go to another thread, so the page must add the threads up.
operations_are_counted_exactly() {
	local key request=rpkv_request_duration_seconds
	serve --pool pool --size 64M --listen tcp://127.0.0.1:0 --threads 2
	for key in a b c; do client put "$key" 1; done
	client put --append d 1
	client del a
	expect_output 1 client get b
	expect_failure 1 . client get a
	expect_failure 1 . client del a
	expect_failure 1 . client put --if-absent b 2
	expect_failure 1 . client put --if-absent c 2
	eventually comes_to 0 'rpkv_connections{'
	promtool check metrics <page
	expect_output 3 total 'rpkv_operations_total{operation="put"}'
	expect_output 1 total 'rpkv_operations_total{operation="append"}'
	expect_output 1 total 'rpkv_operations_total{operation="delete"}'
	expect_output 2 total 'rpkv_operations_total{operation="get"}'
	expect_output 2 total 'rpkv_refused_writes_total{reason="conflict"}'
	expect_output 1 total 'rpkv_refused_writes_total{reason="not_found"}'
	expect_output 3 total 'rpkv_refused_writes_total{'
	expect_output 8 total "${request}_count{request=\"write\"}"
	expect_output 8 total "${request}_bucket{request=\"write\",le=\"+Inf\"}"
	grep -qE "^${request}_sum\{request=\"write\"\} [0-9]+\.[0-9]*[1-9]$" page
	expect_output 10 total 'rpkv_admitted_connections_total{'
	expect_output 0 total 'rpkv_refused_connections_total{'
	expect_output 3 total 'rpkv_keys '
	expect_output "$(stat_of "$address" live_bytes)" total 'rpkv_live_bytes '
	expect_output "$(stat_of "$address" free_bytes)" total 'rpkv_free_bytes '
	grep -q "^rpkv_info{.*pool_id=\"$(stat_of "$address" pool_id)\"" page
	stop_server
}

one_sided_operations_are_counted() {
	need_tmpfs
	serve --pool "$tmpfs/pool" --size 64M --listen "shm://$tmpfs/socket"
	kvbench load --store "$address" --method apm --append -p recordcount=500 >report
	kvbench run --store "$address" --workload c -p recordcount=500 -p operationcount=700 >report
	eventually comes_to 0 'rpkv_connections{'
	expect_output 500 total 'rpkv_operations_total{operation="append"}'
	expect_output 1200 total 'rpkv_operations_total{'
	(($(total 'rpkv_operations_total{operation="one_sided_get"}') > 0))
}

cleaning_and_a_full_pool_are_counted() {
	local number=0
	need_tmpfs
	serve --pool "$tmpfs/pool" --size 64M --listen tcp://127.0.0.1:0
	head -c 1M /dev/zero >value
	while client put "key$number" <value 2>refusal; do ((++number < 64)); done
	for _ in {1..20}; do client put key0 <value; done
	scrape
	expect_output "$number" total 'rpkv_keys '
	expect_output 1 total 'rpkv_refused_writes_total{reason="full"}'
	(($(total 'rpkv_cleaned_segments_total ') > 0))
}

refusals_are_counted_by_reason() {
	local redis held
	require_secret
	serve --pool pool --size 64M --listen tcp://127.0.0.1:0 --listen redis://127.0.0.1:0 \
		--max-connections 1
	redis=$(grep -oE 'redis://.*' server.out)
	expect_failure 3 'secret|auth' kvcli --store "$address" get a
	eventually comes_to 1 "$(refusals "$address" denied)"

	exec {held}<>"/dev/tcp/127.0.0.1/${redis##*:}"
	printf 'AUTH wrong\r\nAUTH wrong\r\nAUTH %s\r\n' "$(<secret)" >guesses
	cat guesses >&"$held"
	eventually comes_to 1 "rpkv_connections{listener=\"$redis\"}"
	expect_output 2 total "$(refusals "$redis" denied)"
	expect_failure 3 . client --timeout 1s get a
	scrape
	(($(total "$(refusals "$address" limit)") > 0))
	expect_output 0 total "rpkv_admitted_connections_total{listener=\"$address\"}"

	printf 'POST / HTTP/1.1\r\n' >&"$held"
	eventually comes_to 0 'rpkv_connections{'
	expect_output 1 total "$(refusals "$redis" malformed)"
	exec {held}<>"/dev/tcp/127.0.0.1/${redis##*:}"
	printf '*1\r\n!\r\n' >&"$held"
	eventually comes_to 2 "$(refusals "$redis" malformed)"
	grep -q 'broke the protocol' server.err
	client put a b
}

expired_keys_leave_the_page_unasked() {
	serve --pool pool --size 64M --listen tcp://127.0.0.1:0
	client put kept 1
	client put --ttl 100ms fleeting 1
	eventually comes_to 1 'rpkv_keys '
}

outside_bytes_stay_data() {
	local key=$'k\nkvserver: forged\e[2J\xff\\' socket=$'a"b\\c\n\xff' offset
	kvcli --store pool create --size 64M
	kvcli --store pool put "$key" the-value-to-damage
	offset=$(grep -abo the-value-to-damage pool | cut -d: -f1)
	printf X | dd of=pool bs=1 seek="$offset" conv=notrunc status=none
	serve --pool pool --listen tcp://127.0.0.1:0 --listen "shm://$socket"
	expect_failure 3 damaged client get "$key"
	scrape
	promtool check metrics <page
	expect_output 1 total 'rpkv_damaged_reads_total '
	expect_output 0 total 'rpkv_connections{listener="shm://a\"b\\\\c\\n\\xff"}'
	expect_output 2 wc -l <server.err
	grep -qF 'shm://a"b\c\n\xff offers no APM' server.err
	grep -qF "key: k\\nkvserver: forged\\x1b[2J\\xff\\\\" server.err
}

# test_group.sh checks those of a group's member.
the_manual_lists_every_metric() {
	serve --pool pool --size 64M --listen tcp://127.0.0.1:0
	scrape
	diff <(awk '$2 == "TYPE" { print $3 }' page | sort) \
		<(cut -s -d'|' -f2 "$root/docs/metrics.md" | grep -oP '\x60\K(rpkv(?!_group)|process)_\w+(?=\x60)' | sort)
}

only_the_page_is_served() {
	local status=(--output body --write-out '%{http_code}')
	serve --pool pool --size 64M --listen tcp://127.0.0.1:0
	expect_output 404 fetch "${status[@]}" "${url%metrics}<script>"
	expect_output "rpkv's metrics are at /metrics" cat body
	expect_output 405 fetch "${status[@]}" --data x "$url"
	expect_output 'text/plain; version=0.0.4; charset=utf-8' \
		fetch --output body --write-out '%{content_type}' "$url?a=b"
}

bad_address_makes_no_pool() {
	local bad taken
	for bad in '' 9204 :9204 127.0.0.1 '[::1]' 127.0.0.1:99999 http://127.0.0.1:9204; do
		expect_failure 2 'HOST:PORT' timeout 30 kvserver --pool new --size 64M \
			--listen tcp://127.0.0.1:0 --metrics "$bad"
	done
	serve --pool pool --size 64M --listen tcp://127.0.0.1:0
	taken=${url#http://}
	expect_failure 3 'in use' timeout 30 kvserver --pool new --size 64M \
		--listen tcp://127.0.0.1:0 --metrics "${taken%/*}"
	[[ ! -e new ]]
}

check operations_are_counted_exactly
check one_sided_operations_are_counted
check cleaning_and_a_full_pool_are_counted
check refusals_are_counted_by_reason
check expired_keys_leave_the_page_unasked
check outside_bytes_stay_data
check the_manual_lists_every_metric
check only_the_page_is_served
check bad_address_makes_no_pool
