#!/bin/bash
# Bad input gets a clear error and the right exit status, and changes nothing.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"

# Sets `address` to a store that holds a=b.
make_store() {
	if [[ $1 == served ]]; then
		start_tcp_server --pool pool --size 64M
	else
		address=pool
		client create --size 64M
	fi
	client put a b
}

expect_store_unchanged() {
	expect_output b client get a
	expect_output 1 stat_of "$address" keys
}

expect_no_files() {
	expect_output "" ls -A
}

oversized_key() {
	make_store "$1"
	expect_failure 2 '4,?096' client put "$(printf '%04097d' 0)" value
	expect_store_unchanged
}

oversized_value() {
	make_store "$1"
	head -c $((1024 * 1024 + 1)) /dev/zero >value
	expect_failure 2 '1,?048,?576|1(\.0)? ?M' client put a <value
	expect_store_unchanged
}

apm_where_it_is_not_durable() {
	need_disk
	make_store "$1"
	expect_failure 3 'APM.*(file|tcp)|(file|tcp).*APM' client --method apm put a c
	expect_store_unchanged
}

bad_address() {
	expect_failure 2 'address|scheme|port|host' kvcli --store "$1" put a b
	expect_no_files
}

file_that_is_no_pool() {
	head -c "$1" <(yes "some other program's data") >file
	cp file original
	expect_failure 3 'file.*pool' kvcli --store file put a b
	expect_failure 3 'file.*pool' kvcli --store file get a
	expect_failure 3 'file.*pool' kvserver --pool file --size 64M --listen tcp://127.0.0.1:0
	expect_failure 3 'file' kvcli --store file create
	cmp file original
}

missing_pool_is_not_created() {
	expect_failure 3 'rpkv.pool' kvcli get a
	expect_failure 3 'rpkv.pool' kvcli del a
	expect_failure 3 'rpkv.pool' kvserver --pool rpkv.pool --listen tcp://127.0.0.1:0
	expect_no_files
}

create_never_overwrites() {
	make_store embedded
	expect_failure 3 'exists|already' client create
	expect_store_unchanged
}

pool_size_out_of_range() {
	expect_failure 2 '64 ?M' kvcli create --size 1M
	expect_failure 2 'size' kvcli create --size plenty
	expect_no_files
}

paths_stay_on_one_line() {
	local path=$'a\nb\e[2J\xff' shown='a\\nb\\x1b\[2J\\xff'
	expect_failure 3 "$shown" kvcli --store "$path" get a
	expect_failure 3 "$shown" kvserver --pool "$path" --listen tcp://127.0.0.1:0
	expect_failure 3 "$shown" kvbench run --store "$path" --workload c
	kvcli --store "$path" put a b 2>notice
	grep -qE "$shown" notice
}

for store in embedded served; do
	check oversized_key "$store"
	check oversized_value "$store"
	check apm_where_it_is_not_durable "$store"
done
check bad_address 127.0.0.1:1
check bad_address nonsense://127.0.0.1:1
check bad_address tcp://127.0.0.1:65536
check bad_address 'tcp://[::1'
check file_that_is_no_pool 0
check file_that_is_no_pool 100
check file_that_is_no_pool 64M
check missing_pool_is_not_created
check create_never_overwrites
check pool_size_out_of_range
check paths_stay_on_one_line
