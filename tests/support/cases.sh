# shellcheck shell=bash
# Running a script's cases, and asserting in them. A case is a function. It runs under `set -e` in
# an empty folder of its own, and the jobs that it leaves are killed.

PATH=${BUILD:?}/bin:$BUILD/tests:$PATH:/usr/sbin:/sbin
unset RPKV_STORE
skip_status=77

# check FUNCTION [ARGUMENT]...: runs one case, unless its name does not match $CASE.
check() {
	local name=$* folder status began=$SECONDS
	[[ $name =~ ${CASE:-} ]] || return 0
	folder=$(mktemp -d "${TMPDIR:-/var/tmp}/rpkv-test.XXXXXX") || exit
	mkdir "$folder/work"
	(
		set -eEuo pipefail
		trap 'echo "${BASH_SOURCE[0]##*/}:$LINENO: failed: $BASH_COMMAND" >&2' ERR
		trap 'end_case $?' EXIT
		cd "$folder/work"
		"$@"
	) >"$folder/output" 2>&1
	status=$?
	case $status in
	0) echo "ok - $name ($((SECONDS - began)) s)" ;;
	"$skip_status") echo "ok - $name # SKIP $(tail -n 1 "$folder/output")" ;;
	*) echo "not ok - $name" && tail -n 40 "$folder/output" | sed 's/^/# /' ;;
	esac
	rm -rf "$folder"
}

# check_variant FUNCTION [ARGUMENT]...: a slow case that mostly repeats another. It runs only if
# $CASE asks for it, by its name or as "variant", or if $WITH_VARIANTS is set.
check_variant() {
	if [[ ${CASE:-} == variant ]]; then
		CASE='' check "$@"
	elif [[ -n ${CASE:-}${WITH_VARIANTS:-} ]]; then
		check "$@"
	fi
}

end_case() {
	local status=$1 job
	trap - ERR
	set +e
	for job in $(jobs -p); do
		kill_now "$job"
	done
	if ((status != 0 && status != skip_status)) && [[ -s server.err ]]; then
		tail -n 10 server.err | sed 's/^/server: /'
	fi
	rm -rf "${tmpfs_folders[@]}"
}

kill_now() {
	kill -KILL "$1" 2>/dev/null || true
	wait "$1" 2>/dev/null || true
}

fail() {
	echo "$*" >&2
	exit 1
}

skip() {
	echo "$*"
	exit "$skip_status"
}

# Sets `tmpfs` to an empty folder there.
need_tmpfs() {
	[[ $(stat -f -c %T /dev/shm) == tmpfs ]] || skip "/dev/shm is not tmpfs"
	(($(stat -f -c '%a * %S' /dev/shm) > 300 << 20)) || skip "/dev/shm has under 300 MiB free"
	tmpfs=$(mktemp -d /dev/shm/rpkv-test.XXXXXX)
	tmpfs_folders+=("$tmpfs")
}

need_ofi() {
	grep -q libfabric.so "$BUILD/bin/kvserver" || skip "this build has no ofi://"
}

has_native_flush() {
	grep -q 'Native flush' "$(ldd "$BUILD/bin/kvserver" | awk '/librpma/ { print $3 }')"
}

need_disk() {
	[[ $(stat -f -c %T .) != tmpfs ]] || skip "the scratch folder is on tmpfs; set TMPDIR to a disk"
}

expect_output() {
	local expected=$1 actual
	shift
	actual=$("$@") || fail "$*: status $?"
	[[ $actual == "$expected" ]] || fail "$*: printed '$actual', not '$expected'"
}

# expect_failure STATUS PATTERN COMMAND...: the reason goes to standard error, and only there.
expect_failure() {
	local expected=$1 pattern=$2 status=0 command
	shift 2
	command=$*
	command=${command:0:120}
	"$@" >failure.out 2>failure.err || status=$?
	((status == expected)) || fail "$command: status $status, not $expected: $(<failure.err)"
	grep -qiE -- "$pattern" failure.err || fail "$command: no /$pattern/ in: $(<failure.err)"
	[[ ! -s failure.out ]] || fail "$command: printed $(<failure.out)"
	rm failure.out failure.err
}

# Retries a command until it succeeds, for up to a minute or $PATIENCE_SECONDS.
eventually() {
	local deadline=$((SECONDS + ${PATIENCE_SECONDS:-60}))
	until "$@"; do
		((SECONDS < deadline)) || fail "never true: $*"
		sleep 0.05
	done
}

# prints TEXT COMMAND...
prints() {
	[[ $("${@:2}") == "$1" ]]
}

# R, S, T (stopped) and so on; X once the process has ended.
state_of() {
	local state
	read -r _ _ state _ 2>/dev/null <"/proc/$1/stat" || state=X
	echo "${state/Z/X}"
}

is_alive() {
	[[ $(state_of "$1") != X ]]
}

is_stopped() {
	is_alive "$1" || fail "process $1 ended before it stopped"
	[[ $(state_of "$1") == T ]]
}
