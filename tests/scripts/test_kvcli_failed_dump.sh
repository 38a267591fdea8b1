#!/bin/bash
# A dump that failed never loads as a whole one, in this build or in release 1.0.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"
# shellcheck source=tests/support/kvcli.sh
source "$root/tests/support/kvcli.sh"

"$root/tests/release/build-1.0.sh" || exit

# Each of these leaves a failed dump in `out`, and sets the `reason` that it must give.

missing_store() {
	expect_messages 3 kvcli --store $'no "a=b" \\\n\xff' dump --format "$1"
	reason='no "a.*b"'
	[[ $1 == mdb ]] || jq -e .dump_incomplete out
}

wrong_address() {
	expect_messages 2 kvcli --store localhost:7204 dump --format "$1"
	reason=tcp://
}

wrong_option() {
	expect_messages 2 kvcli --format "$1" --timeout 0 dump
	reason=--timeout
}

damaged_record() {
	local offset
	empty_store embedded
	numbered_records 10 | client load
	offset=$(grep -aob -m 1 value-000007 pool | awk -F: 'NR == 1 { print $1 }')
	printf w | dd of=pool bs=1 seek="$offset" conv=notrunc status=none
	expect_messages 3 client dump --format "$1"
	reason='left out 1 damaged record'
}

# The dump waits on a full pipe while its server dies.
lost_server() {
	local dumper
	empty_store served
	numbered_records 20000 1000 | client load
	mkfifo pipe
	client dump --format "$1" --timeout 2s >pipe &
	dumper=$!
	{ dd bs=1 count=1 status=none && kill_server && cat; } <pipe >out
	if wait "$dumper"; then fail "the dump outlived its server"; fi
	reason='snapshot|connection|reach'
}

key_beyond_lmdb() {
	empty_store embedded
	client put '' x
	expect_messages 3 client dump --format "$1"
	reason='lacks 1 key'
}

# is_refused FAILURE FORMAT
is_refused() {
	"$1" "$2"
	mv out dump
	expect_messages 3 kvcli --store loaded load dump
	expect_said "line $(wc -l <dump): the dump is incomplete.*($reason)"
	expect_messages 3 kvcli --store loaded load --format "$2" < <(cat dump)
	expect_said 'the dump is incomplete'
}

is_refused_by_1.0() {
	[[ -x $BUILD/tests/1.0/kvcli ]] || skip "release 1.0 is not built: it needs the repository's history"
	"$1" "$2"
	expect_failure 3 "line $(wc -l <out):" "$BUILD/tests/1.0/kvcli" --store loaded load out
	expect_failure 3 "line $(wc -l <out):" "$BUILD/tests/1.0/kvcli" --store loaded load --format "$2" out
}

fails_mdb_load() {
	command -v mdb_load >/dev/null || skip "lmdb-utils is not installed"
	"$1" mdb
	expect_failure 1 'unexpected format' mdb_load -n -f out loaded
}

failed_dump_makes_no_pool() {
	missing_store "$1"
	expect_failure 3 incomplete kvcli --store loaded load out
	[[ ! -e loaded ]]
}

records_that_resemble_the_mark_load() {
	empty_store embedded
	client load <<<'{"dump_incomplete":"no","key":"a","value":"1"}'
	printf '%s\n' format=print HEADER=END ' INCOMPLETE=b' ' INCOMPLETE:2' DATA=END | client load
	expect_output 2 stat_of pool keys
}

for format in jsonl mdb; do
	for failure in missing_store wrong_address wrong_option damaged_record lost_server; do
		check is_refused "$failure" "$format"
	done
	check is_refused_by_1.0 missing_store "$format"
	check is_refused_by_1.0 damaged_record "$format"
	check failed_dump_makes_no_pool "$format"
done
check is_refused key_beyond_lmdb mdb
check is_refused_by_1.0 key_beyond_lmdb mdb
check fails_mdb_load missing_store
check fails_mdb_load damaged_record
check records_that_resemble_the_mark_load
