#!/bin/bash
# The programs in docs/examples and the README, built against the shared library as a user would.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"

# build SOURCE: leaves ./example.
build() {
	cc -std=c99 -pedantic -Wall -Wextra -Werror "$1" -I"$BUILD/include" -L"$BUILD/lib" -lrpkv \
		-Wl,-rpath,"$BUILD/lib" -o example
}

# serve tcp|shm
serve() {
	need_tmpfs
	if [[ $1 == tcp ]]; then
		start_tcp_server --pool "$tmpfs/pool" --size 64M
	else
		start_server --pool "$tmpfs/pool" --size 64M --listen "shm://$tmpfs/socket"
	fi
}

readme_program_runs() {
	awk '/^```/ { inside = $0 == "```c"; next } inside' "$root/README.md" >readme.c
	build readme.c
	expect_output hello ./example
}

embedded_counts_its_runs() {
	build "$root/docs/examples/embedded.c"
	expect_output 'run 1' ./example pool
	expect_output 'run 2' ./example pool
	echo 'no pool' >notes
	expect_failure 1 'not an rpkv pool' ./example notes
}

remote_greets() {
	build "$root/docs/examples/remote.c"
	require_secret
	serve tcp
	expect_output $'hello\nthat survives a crash' ./example "$address" secret
	expect_failure 1 'secret|auth' ./example "$address"
}

epoll_stores_every_key() {
	build "$root/docs/examples/epoll.c"
	serve "$1"
	expect_output '10000 puts are durable' ./example "$address"
	expect_output 10000 stat_of "$address" keys
}

buffers_hold_their_frames() {
	build "$root/docs/examples/buffers.c"
	expect_output "frame/7 has 131072 bytes of 'h'" ./example pool
	serve "$1"
	expect_output "frame/7 has 131072 bytes of 'h'" ./example "$address"
}

# The first writer is only stopped, so it tries to go on after the second has taken over.
standby_takes_over() {
	local first second
	build "$root/docs/examples/standby.c"
	serve "$1"
	./example "$address" first >first.out 2>first.err &
	first=$!
	eventually grep -q '^logged 20 ' first.out
	./example "$address" second >second.out &
	second=$!
	eventually grep -q '^replayed 20 ' second.out
	kill -STOP "$first"
	eventually grep -q '^logged ' second.out
	kill -CONT "$first"
	if wait "$first"; then fail "the old writer was not fenced"; fi
	wait "$second"
	diff <(seq 0 499) <(cut -d' ' -f2 second.out)
	# The second replayed all that the first was told is durable, and the store agrees with it.
	expect_output '' comm -23 <(sed s/^logged/replayed/ first.out | sort) <(sort second.out)
	diff <(tail -n 100 second.out | cut -d' ' -f2-) \
		<(client scan | jq -r '"\(.key | ltrimstr("journal/") | tonumber) \(.value)"')
}

# entries FIRST LAST
entries() {
	seq -f '{"key":"journal/%09g","value":"old"}' "$1" "$2"
}

standby_continues_a_trimmed_log() {
	build "$root/docs/examples/standby.c"
	serve "$1"
	entries 480 489 | client load
	timeout 60 ./example "$address" new >out
	diff out <(echo 'trimmed 0 to 479' && seq -f 'replayed %g old' 480 489 && seq -f 'logged %g new' 490 499)
	expect_output 20 stat_of "$address" keys
}

# The follower is stopped while the log goes on and is trimmed past it, and loses its history.
standby_behind_the_trim_skips_ahead() {
	local follower
	build "$root/docs/examples/standby.c"
	serve "$1"
	entries 0 4 | client load
	./example "$address" new >out &
	follower=$!
	eventually grep -q '^replayed 4 ' out
	kill -STOP "$follower"
	if grep -q '^logged' out; then skip "the machine was too slow to stop the follower in time"; fi
	client history 0
	client del --prefix journal/ >count
	entries 490 497 | client load
	client history 1M
	kill -CONT "$follower"
	wait "$follower"
	diff <(sed 1,5d out) <(echo 'trimmed 5 to 489' && seq -f 'replayed %g old' 490 497 && seq -f 'logged %g new' 498 499)
}

check readme_program_runs
check embedded_counts_its_runs
check remote_greets
for transport in tcp shm; do
	check epoll_stores_every_key "$transport"
	check buffers_hold_their_frames "$transport"
	check standby_takes_over "$transport"
	check standby_continues_a_trimmed_log "$transport"
	check standby_behind_the_trim_skips_ahead "$transport"
done
