#!/bin/bash
# dump and load as JSON Lines: the round trip, files as people save them, and refusals.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"
# shellcheck source=tests/support/kvcli.sh
source "$root/tests/support/kvcli.sh"

sample() {
	cat <<-'END'
		{"key":"","value":""}
		{"key":"lasting","value":"x","expires_at_ms":4102444800000}
		{"key":"nul\u0000","value":"a\u0000\r\n\"é😀"}
		{"key_base64":"/wA=","value_base64":"7aCA"}
	END
}

round_trip() {
	empty_store "$1"
	sample >records
	expect_messages 0 client load records
	expect_said 'loaded 4 records'
	sorted_dump | cmp - records
	head -c 1M /dev/urandom >large
	client put big <large
	client dump | kvcli --store other load 2>err
	expect_said 'created the pool'
	kvcli --store other get big | cmp - large
	cmp <(sorted_dump) <(sorted_dump other)
}

later_lines_win() {
	empty_store "$1"
	seq 5000 | awk '{ printf "{\"key\":\"%d\",\"value\":\"%d\"}\n", $1 % 2, $1 }' | client load
	expect_output 5000 client get 0
	expect_output 4999 client get 1
}

# saved_as ENCODING marked|unmarked LINE_END: long enough that reads end inside characters.
saved_as() {
	{ numbered_records 6000 | sed 's/value-/😀😀😀😀😀😀😀😀😀é/' && sample; } | LC_ALL=C sort >records
	{
		[[ $2 == unmarked ]] || printf '\xef\xbb\xbf'
		awk -v end="$3" '{ printf "%s %s%s", end, end, $0 }' records
	} | iconv -f UTF-8 -t "$1" >saved
	empty_store embedded
	client load saved
	sorted_dump | cmp - records
}

other_spellings() {
	empty_store embedded
	client load <<-'END'
		 { "id": 99999999999999999999, "value": "1", "tags": [{}], "key": "a" }
		{"key":"b","value":null,"value_base64":"Mg","expires_at_ms":null}
		{"key":"c","value":"3","expires_at_ms":"4102444800000"}
		{"key":"expired","value":"4","expires_at_ms":1}
	END
	expect_output '{"key":"a","value":"1"}
{"key":"b","value":"2"}
{"key":"c","value":"3","expires_at_ms":4102444800000}' sorted_dump
}

expiring_at() {
	printf '{"key":"%s","value":"","expires_at_ms":%s}\n' "$1" "$1"
}

expired_records_get_one_warning() {
	empty_store embedded
	expect_messages 0 client load < <(expiring_at 0 && expiring_at 4102444800000)
	expect_output 'kvcli: loaded 2 records' cat err
	expect_messages 0 client load < <(expiring_at 0 && expiring_at 1600000000000 && expiring_at 1)
	expect_said '2 records had already expired.*first on line 2; to keep'
	expect_output 2 wc -l <err
	expect_output 'kvcli: loaded 3 records' tail -n 1 err
	expect_messages 0 client load < <(expiring_at 1 && expiring_at 4102444800)
	expect_said '2 records had already expired.*first on line 1; .*line 2 looks like seconds'
}

bad_lines_are_named_and_passed_over() {
	empty_store "$1"
	{
		printf '%s\r\n' '{"key":"first","value":"1"}' '' '{"key":"a",' '{"key":"a","value":1}' \
			'{"key":"a","value":"","value_base64":""}' '{"key":"a","value_base64":"é!"}' \
			'{"value":"a"}' '{"key":"a","value":"","expires_at_ms":-1}' '"a"' \
			$'{"key":"a","value":"\xe9"}'
		printf '{"key":"%04097d","value":""}\n' 0
		printf '{"key":"a","value":"%01048577d"}\n' 0
		printf '{"key":"last","value":"2"}\n{"key":"a","val'
	} >records
	expect_messages 3 client load records
	expect_said 'line 3: invalid JSON'
	expect_said 'line 4: "value" is not a string'
	expect_said 'line 5: .*both'
	expect_said 'line 6: .*not valid base64'
	expect_said 'line 7: "key" is missing'
	expect_said 'line 8: "expires_at_ms"'
	expect_said 'line 9: .*not a JSON object'
	expect_said 'line 10: .*not UTF-8'
	expect_said 'line 11: the key .*4096'
	expect_said 'line 12: the value .*--max-value'
	expect_said 'line 14: .*cut short'
	expect_said 'loaded 2 records and refused 11'
	expect_output $'{"key":"first","value":"1"}\n{"key":"last","value":"2"}' sorted_dump
}

a_path_may_hold_what_looks_like_a_scheme() {
	mkdir redis:
	sample >redis:/records
	expect_messages 0 kvcli load ./redis://records
	expect_said 'loaded 4 records'
	expect_failure 2 'only a server' kvcli --store ./redis://pool clients
}

wrong_files_create_no_pool() {
	expect_failure 3 'absent.jsonl' kvcli load absent.jsonl
	expect_failure 3 'line 1: .*array.*jq' kvcli load <<<'[{"key":"a","value":"b"}]'
	expect_failure 3 'line 1: .*several lines.*jq' kvcli load <<<$'{\n"key":"a","value":"b"}'
	expect_failure 3 'gave up' kvcli load < <(seq 100)
	expect_failure 3 'line 2: .*UTF-16LE' kvcli load < <(printf '\xff\xfe\n\0{')
	expect_failure 3 'line 1: .*header' kvcli load --format mdb < <(sample)
	expect_output "" ls -A
	kvcli load </dev/null
	expect_output 0 stat_of rpkv.pool keys
}

huge_line_is_not_held() {
	local loader peak_kib
	empty_store served
	mkfifo input
	kvcli --store "$address" load input 2>err &
	loader=$!
	exec 3>input
	{ printf '{"key":"a","value":"' && head -c 300M /dev/zero | tr '\0' x && echo '"}'; } >&3
	echo '{"key":"after","value":"b"}' >&3
	# The input stays open: a record must not wait for the next one.
	eventually client get after
	peak_kib=$(awk '/^VmHWM/ { print $2 }' "/proc/$loader/status")
	exec 3>&-
	wait "$loader" && fail "the line was taken"
	expect_said 'line 1: .*too long'
	((peak_kib < 100 * 1024)) || fail "load held $peak_kib KiB"
}

full_pool_is_counted() {
	empty_store "$1"
	expect_messages 3 client load < <(numbered_records 8000 10000)
	expect_said 'line [0-9]+: .*(full|room)'
	expect_said "loaded $(stat_of "$address" keys) records, then stopped"
}

failed_output_is_a_failure() {
	local command
	empty_store embedded
	client put a b
	for command in dump "dump --format mdb" keys check "get a --json"; do
		expect_failure 3 'standard output' bash -c "kvcli --store pool $command >/dev/full"
	done
}

slow_input() {
	numbered_records 1
	sleep 1
	numbered_records 2
}

progress_is_only_for_a_terminal() {
	empty_store embedded
	slow_input | client load 2>err
	expect_output 'kvcli: loaded 3 records' cat err
	export -f slow_input numbered_records
	SHELL=$BASH script -qec 'slow_input | kvcli --store pool load' /dev/null >err </dev/null
	expect_said 'records loaded: [0-9]'
}

for store in embedded served; do
	check round_trip "$store"
	check later_lines_win "$store"
	check bad_lines_are_named_and_passed_over "$store"
	check full_pool_is_counted "$store"
done
check saved_as UTF-8 marked '\r\n'
check saved_as UTF-8 unmarked '\r'
check saved_as UTF-16LE marked '\r\n'
check saved_as UTF-16LE unmarked '\n'
check saved_as UTF-16BE marked '\n'
check saved_as UTF-16BE unmarked '\r\n'
check saved_as UTF-32LE marked '\n'
check other_spellings
check expired_records_get_one_warning
check a_path_may_hold_what_looks_like_a_scheme
check wrong_files_create_no_pool
check huge_line_is_not_held
check failed_output_is_a_failure
check progress_is_only_for_a_terminal
