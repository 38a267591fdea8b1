#!/bin/bash
# The programs' options for one-sided gets and writers' names, and the server's descriptors.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"

start_shm_server() {
	need_tmpfs
	start_server --pool "$tmpfs/pool" --size 64M --listen "shm://$tmpfs/socket"
}

has_counted() {
	[[ "$(stat_of "$address" one_sided_gets) $(stat_of "$address" served_gets)" == "$*" ]]
}

kvcli_forces_and_counts_either_kind_of_get() {
	start_shm_server
	client put key value
	expect_output value client get key --reads one-sided
	eventually has_counted 1 0
	expect_output value client get key --reads served
	eventually has_counted 1 1
	expect_output value client get key
	eventually has_counted 2 1
}

# kvbench_reports_the_kind_of_get KIND PATH
kvbench_reports_the_kind_of_get() {
	start_shm_server
	ycsb load c >load.report
	ycsb run c --reads "$1" -p operationcount=400 >run.report
	expect_report run.report "$2, 400\$"
}

bad_reads_and_names_are_refused() {
	start_tcp_server --pool pool --size 64M
	expect_failure 3 'not on offer' client get key --reads one-sided
	expect_failure 2 'one-sided' client get key --reads sideways
	expect_failure 2 'one-sided' kvbench run --store "$address" --reads sideways
	expect_failure 2 "writer's name" client put key value --writer ''
}

kvcli_takes_a_name_from_a_running_writer() {
	local loader status=0
	start_shm_server
	mkfifo records
	kvcli --store "$address" --writer log load <records 2>load.err &
	loader=$!
	exec 3>records
	echo '{"key":"before","value":"v"}' >&3
	eventually client get before
	client --writer log put taken v
	echo '{"key":"after","value":"v"}' >&3
	exec 3>&-
	wait "$loader" || status=$?
	((status == 3)) || fail "the fenced load ended with status $status: $(<load.err)"
	grep -q name load.err || fail "no reason in: $(<load.err)"
	expect_failure 1 'not found|no such' client get after
}

server_raises_its_descriptor_limit() {
	local soft hard
	ulimit -Sn 64
	start_tcp_server --pool pool --size 64M
	read -r _ _ _ soft hard _ < <(grep 'open files' "/proc/$server/limits")
	((soft == hard && soft > 64)) || fail "the limits are $soft and $hard"
}

check kvcli_forces_and_counts_either_kind_of_get
check kvbench_reports_the_kind_of_get one-sided one_sided_gets
check kvbench_reports_the_kind_of_get served served_gets
check bad_reads_and_names_are_refused
check kvcli_takes_a_name_from_a_running_writer
check server_raises_its_descriptor_limit
