#!/bin/bash
# Moving to and from LMDB, with its own mdb_dump and mdb_load.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"
# shellcheck source=tests/support/kvcli.sh
source "$root/tests/support/kvcli.sh"

need_lmdb() {
	command -v mdb_load >/dev/null || skip "lmdb-utils is not installed"
}

header() {
	printf '%s\n' VERSION=3 "format=${1:-bytevalue}" type=btree mapsize=67108864 "${@:2}" HEADER=END
}

random_hex_line() {
	echo " $(head -c "$1" /dev/urandom | od -An -v -tx1 | tr -d ' \n')"
}

data_of() {
	mdb_dump -n "$1" | sed '1,/^HEADER=END$/d'
}

binary_round_trip() {
	need_lmdb
	empty_store "$1"
	{
		header
		printf ' %s\n' 00 '' 0a0d 00ff5c20 61 0a
		random_hex_line 511
		random_hex_line 1M
		echo DATA=END
	} | mdb_load -n original
	mdb_dump -n original | client load
	expect_output 4 stat_of "$address" keys
	client get $'\n\r' | cmp - <(printf '\0\xff\\ ')
	client dump --format mdb | mdb_load -n returned
	cmp <(data_of original) <(data_of returned)
}

# Values of just over half a page waste the most of LMDB's map.
large_store_fits_the_map() {
	need_lmdb
	empty_store embedded
	numbered_records 20000 2040 >records
	client load records
	client dump --format mdb | mdb_load -n returned
	mdb_dump -n returned | kvcli --store other load
	sorted_dump other | cmp - records
}

print_format() {
	need_lmdb
	empty_store embedded
	{ header && printf ' %s\n' 20ff20 0a0020 444154413d454e44 '' && echo DATA=END; } | mdb_load -n original
	mdb_dump -n -p original | sed 's/$/\r/' | iconv -f UTF-8 -t UTF-16 | client load
	client dump --format mdb | mdb_load -n returned
	cmp <(data_of original) <(data_of returned)
	expect_messages 3 client load < <(header print && printf '%s\n' ' a' ' \\\5c' ' b' ' C:\x' DATA=END)
	expect_said 'line 9: .*without -p'
	expect_output "\\\\" client get a
}

losses_are_reported() {
	need_lmdb
	empty_store "$1"
	client put lasting x --ttl 2h
	expect_messages 0 client dump --format mdb
	expect_said 'expiry of 1 key'
	client put '' x
	client put "$(printf '%0512d' 0)" x
	expect_messages 3 client dump --format mdb
	expect_said 'empty key'
	expect_said '512 bytes.*511'
	mdb_load -n -f out returned
	expect_output $' 6c617374696e67\n 78\nDATA=END' data_of returned
}

several_databases() {
	need_lmdb
	empty_store embedded
	printf 'a\n1\n' | mdb_load -n -T -s one original
	printf 'a\n2\n' | mdb_load -n -T -s two original
	expect_failure 3 'several databases.*mdb_dump -s' client load < <(mdb_dump -n -a original)
	expect_output 1 client get a
	mdb_dump -n -s two original | client load
	expect_output 2 client get a
}

directory_of_databases_gets_a_warning() {
	need_lmdb
	empty_store embedded
	{ header && seq -f ' %0200g' 2000 && echo DATA=END; } | mdb_load -n -s deep original
	printf 'a\n1\n' | mdb_load -n -T -s one original
	{ header && echo DATA=END; } | mdb_load -n -s empty original
	{ header print dupsort=1 && printf '%s\n' ' a' ' 1' ' a' ' 2' DATA=END; } | mdb_load -n -s several original
	mdb_dump -n original >directory
	expect_messages 0 client load directory
	expect_said "4 named databases, first on line $(grep -n '^ ' directory | sed 's/:.*//;q'),.*mdb_dump -s NAME"
	# The same bytes are data in a named database, and so are other values of their length.
	mdb_load -n -s copied -f directory other
	expect_messages 0 client load < <(mdb_dump -n -s copied other)
	expect_output 'kvcli: loaded 4 records' cat err
	expect_messages 0 client load < <(header && printf ' 61\n %096d\n' 0 1 && echo DATA=END)
	expect_output 'kvcli: loaded 2 records' cat err
}

bad_dumps() {
	empty_store embedded
	expect_messages 3 client load < <(header && printf ' 61\n 31\n 62\n 3232')
	expect_said 'line 9: .*DATA=END'
	expect_said 'loaded 1 record,'
	expect_failure 3 'line 6: .*hex' client load < <(header && printf ' 6x\n 31\nDATA=END')
	expect_failure 3 'line 7: .*hex' client load < <(header && printf ' 62\n 313\nDATA=END')
	expect_failure 3 'line 7: .*no value' client load < <(header && printf ' 62\nDATA=END')
	expect_failure 3 'line 7: .*blank' client load < <(header && printf ' 62\n\n 63\n\nDATA=END')
	expect_failure 3 'line 5: .*several values' client load < <(header print dupsort=1)
	expect_failure 3 'line 2: .*octal' client load < <(header octal)
	expect_output a client keys
}

for store in embedded served; do
	check binary_round_trip "$store"
	check losses_are_reported "$store"
done
check large_store_fits_the_map
check print_format
check several_databases
check directory_of_databases_gets_a_warning
check bad_dumps
