# shellcheck shell=bash disable=SC2154 # `address` and `auth` belong to server.sh
# Crashes under load, on whichever server the case has started.

writer_names=(north east south west)
# What start_writers and verify_writers both give to the ledger.
writer_options=()

# start_writers METHOD put|append FOLDER: returns once each has logged 150 acknowledgements there.
start_writers() {
	local method=$1 call=$2 folder=$3 name
	writers=()
	for name in "${writer_names[@]}"; do
		: >"$folder/$name.acks"
		ledger "$call" "$address" "$name" 50000 --method "$method" "${auth[@]}" \
			"${writer_options[@]}" >>"$folder/$name.acks" &
		writers+=($!)
	done
	for name in "${writer_names[@]}"; do
		eventually has_logged "$folder/$name.acks" 150 "${writers[@]}"
	done
}

# has_logged FILE COUNT WRITER...: fails the case if one of the writers has ended.
has_logged() {
	local file=$1 count=$2 writer
	for writer in "${@:3}"; do
		is_alive "$writer" || fail "a writer ended before the crash"
	done
	(($(wc -l <"$file") >= count))
}

# verify_writers STORE FOLDER
verify_writers() {
	local name
	for name in "${writer_names[@]}"; do
		ledger verify "$1" "$name" "$(wc -l <"$2/$name.acks")" "${@:3}" "${auth[@]}" \
			"${writer_options[@]}"
	done
}

# kill_server_under_load METHOD put|append
kill_server_under_load() {
	local writer
	start_writers "$1" "$2" .
	kill_server
	for writer in "${writers[@]}"; do
		kill_now "$writer"
	done
	restart_server
	verify_writers "$address" .
}

# Four clients load and run workload A, and leave load.report and run.report.
run_workload_a() {
	ycsb load a --method "$1" >load.report
	ycsb run a --method "$1" -p operationcount=1000 >run.report
	expect_report load.report '^\[INSERT\], Return=OK, 1000$'
	expect_report run.report '^\[UPDATE\], Return=OK, [1-9]'
}

verify_workload_a() {
	expect_output 1000 stat_of "$address" keys
	ycsb run c -p operationcount=1000 -p requestdistribution=sequential >verify.report
	expect_report verify.report '^\[VERIFY\], Return=OK, 1000$'
}

ycsb() {
	kvbench "$1" --store "$address" "${auth[@]}" --workload "$2" -threads 4 \
		-p recordcount=1000 -p dataintegrity=true "${@:3}"
}

expect_report() {
	grep -qE "$2" "$1" || fail "no /$2/ in $1: $(<"$1")"
	! grep 'Return=' "$1" | grep -v 'Return=OK' || fail "operations failed in $1"
}
