#!/bin/bash
# Conditions, expiry, get --json and keys.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"
# shellcheck source=tests/support/kvcli.sh
source "$root/tests/support/kvcli.sh"

version_of() {
	client get "$1" --json | sed -E 's/.*"version":([0-9]+).*/\1/'
}

is_gone() {
	local status=0
	client get "$1" >/dev/null 2>&1 || status=$?
	((status == 1))
}

conditional_puts() {
	local first
	empty_store "$1"
	expect_failure 1 'not found' client put a zero --if-version 7
	client put a one --if-absent
	expect_failure 1 'already exists' client put a two --if-absent
	first=$(version_of a)
	expect_output "{\"key\":\"a\",\"value\":\"one\",\"version\":$first}" client get a --json
	client put a three --if-version "$first"
	expect_failure 1 "version $(version_of a), not $first" client put a four --if-version "$first"
	expect_failure 1 'not 0' client put a five --if-version 0
	expect_output three client get a
}

conditional_deletes() {
	local version
	empty_store "$1"
	client put a b
	version=$(version_of a)
	expect_failure 1 'condition' client del a --if-version $((version + 1))
	expect_output b client get a
	client del a --if-version "$version"
	expect_failure 1 'not found' client del a --if-version "$version"
	expect_failure 1 'not found' client del a --if-version 0
}

expiry() {
	local left
	empty_store "$1"
	client put brief x --ttl 200ms
	client put lasting y --ttl 2h
	eventually is_gone brief
	expect_output lasting client keys
	left=$(($(client get lasting --json | sed -E 's/.*_ms":([0-9]+).*/\1/') / 1000 - EPOCHSECONDS))
	((left > 7000 && left <= 7200)) || fail "two hours became $left s"
}

sorted_keys() {
	client keys "$@" | LC_ALL=C sort
}

keys_are_filtered_and_escaped() {
	empty_store "$1"
	expect_output "" client keys
	client put $'a\n\e\\\xff' 1
	client put aé 2
	client put b 3
	expect_output 'a\n\x1b\\\xff'$'\naé\nb' sorted_keys
	expect_output 'a\n\x1b\\\xff'$'\naé' sorted_keys a
	expect_output "" client keys c
}

keys_leaves_the_pool_to_its_reader() {
	local key
	empty_store embedded
	numbered_records 20000 | client load
	client keys | {
		read -r key
		client del "$key"
		expect_output 19999 wc -l
	}
}

# documented_recipe FILE PREFIX: runs the deletion that FILE gives.
documented_recipe() {
	local recipe
	recipe=$(grep '^kvcli keys session/ .*xargs' "$root/$1")
	RPKV_STORE=$address bash -o pipefail -c "${recipe/session\//\"\$1\"}" recipe "$2"
}

recipe_deletes_only_what_is_listed() {
	local key page
	empty_store "$1"
	for page in docs/kvcli.md tools/packaging/man/kvcli.1.scd; do
		for key in report 'old report' "old's" 'old "report' $'old\nreport' $'old\\\xff'; do
			client put "$key" x
		done
		documented_recipe "$page" old
		expect_output report client keys
		for key in '' ' ' - -- -0 --help '-s other'; do
			client put -- "$key" x
		done
		documented_recipe "$page" ''
		expect_output 0 stat_of "$address" keys
		documented_recipe "$page" ''
	done
}

key_with_a_zero_byte_is_not_split() {
	empty_store "$1"
	printf '{"key":"%s","value":""}\n' 'old\u0000report' old-too report | client load
	expect_messages 3 client keys old -0
	cmp out <(printf 'old-too\0')
	expect_said "key 'old.x00report'"
	expect_said 'lacks 1 key with a zero byte'
	expect_messages 3 documented_recipe docs/kvcli.md old
	expect_output $'old\\x00report\nreport' sorted_keys
}

minus_zero_is_an_option_only_to_keys() {
	empty_store embedded
	client put keys -0
	expect_output -0 client get keys
	client put -0 keys
	expect_output keys client get -0
	expect_output -0 client keys -- -0
	client keys -0 -- -0 | cmp - <(printf -- '-0\0')
	client -0 keys k | cmp - <(printf 'keys\0')
	client keys k --null | cmp - <(printf 'keys\0')
	expect_failure 2 'does not take --null' client get keys --null
	expect_failure 3 'standard output' bash -c 'kvcli --store pool keys -0 >/dev/full'
}

wrong_options_create_nothing() {
	expect_failure 2 'not both' kvcli put a b --if-absent --if-version 1
	expect_failure 2 'append' kvcli put a b --append --ttl 1
	expect_failure 2 '1ms' kvcli put a b --ttl 0
	expect_failure 2 'not a version' kvcli put a b --if-version -1
	expect_failure 2 'jsonl or mdb' kvcli load --format csv
	expect_failure 3 'rpkv.pool' kvcli keys
	expect_failure 3 'rpkv.pool' bash -c 'kvcli dump >/dev/null'
	expect_failure 3 'rpkv.pool' kvcli check
	expect_failure 3 'rpkv.pool' kvcli copy other
	expect_failure 3 'rpkv.pool' kvcli copy other --salvage
	expect_output "" ls -A
}

for store in embedded served; do
	check conditional_puts "$store"
	check conditional_deletes "$store"
	check expiry "$store"
	check keys_are_filtered_and_escaped "$store"
	check recipe_deletes_only_what_is_listed "$store"
	check key_with_a_zero_byte_is_not_split "$store"
done
check minus_zero_is_an_option_only_to_keys
check keys_leaves_the_pool_to_its_reader
check wrong_options_create_nothing
