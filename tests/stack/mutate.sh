#!/bin/bash
# Removes each safeguard of the protocol in turn, in a copy of the tree, and expects the simulation
# or the shm:// suite to fail. An argument picks safeguards by a regular expression.
set -euo pipefail
cd "$(dirname "$0")/../.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -r Makefile kv transport server client tools tests "$scratch"
cd "$scratch"

wanted=${1:-.}
tried=0
survivors=0

passes() {
	make -s -j"$(nproc)" BUILD=build CPPFLAGS=-w build/tests/test_{stack,transport} || exit 1
	timeout 600 build/tests/test_stack >log 2>&1 &&
		timeout 600 build/tests/test_transport shm://socket >log 2>&1
}

# NAME FILE TEXT REPLACEMENT
mutate() {
	local original
	[[ $1 =~ $wanted ]] || return 0
	tried=$((tried + 1))
	original=$(<"$2")
	[[ $original == *"$3"* ]] || { echo "$2 no longer holds '$3'; update $0" && exit 1; }
	printf '%s\n' "${original/"$3"/"$4"}" >"$2"
	if passes; then
		printf '%-20s SURVIVED\n' "$1"
		survivors=$((survivors + 1))
	else
		printf '%-20s %s\n' "$1" "$(grep -m1 -oE '^(ERROR: |\[  FAILED  \] [a-z]).*' log || echo 'crashed or hung')"
	fi
	printf '%s\n' "$original" >"$2"
}

passes || { cat log && echo "The simulation fails without a mutation." && exit 1; }

mutate shard-version client/direct.c 'direct->head_after.version == direct->head.version' true
mutate epoch client/direct.c '!table_is_current(direct)' false
mutate guard-after-flush transport/shm_access.c '!guard_stands((struct shm_window *)window)' false
mutate guard-after-lock transport/shm_access.c 'fenced = !guard_stands(window)' 'fenced = false'
mutate client-flush client/route.c 'one_sided->flush(' \
	'one_sided->completed(remote->link, &ticket); ticket += !ticket; (void)('
mutate flush-awaited client/route.c 'op->ticket > remote->completed_ticket' false
mutate overtaking client/route.c 'silent && would_overtake(db, hash)' false
mutate overtaken-get client/fate.c 'is_overtaken(db, number)' false
mutate own-appends client/reads.c '|| remote->appends_unpublished' ''
mutate old-connection kv/session.c 'atomic_store(&older->origin.barred, RPKV_FENCED)' ''
mutate lease-polling kv/store.c 'leases_poll(store)' NEVER
((tried > 0)) || { echo "No safeguard's name matches '$wanted'; see the end of $0." && exit 1; }
((survivors == 0))
