#!/bin/bash
# Removes each safeguard of a group's rules in turn, and expects the simulation or a test to fail.
# An argument picks safeguards by a regular expression.
set -euo pipefail
# shellcheck source=tests/support/mutants.sh
source "$(dirname "$0")/../support/mutants.sh"

script=

passes() {
	if [[ $script ]]; then
		make -s -j"$(nproc)" BUILD=build CPPFLAGS=-w CFLAGS=-O1 all test-programs || exit 1
		"tests/scripts/$script" >log 2>&1
		return "$(grep -c -m 1 '^not ok' log)"
	fi
	make -s -j"$(nproc)" BUILD=build CPPFLAGS=-w CFLAGS=-O1 build/tests/test_{primary,groups} || exit 1
	build/tests/test_primary >log 2>&1 || return
	# Only a broken promise counts, and not that some kind of event no longer comes up.
	RPKV_GROUPS=1,${1:-3000} timeout 900 build/tests/test_groups >log 2>&1 ||
		grep -q '^# .* calls answered' log
}

passes 200 || { cat log && echo "The simulation fails without a mutation." && exit 1; }

mutate copies-awaited kv/write/commit.c 'replicas->calls->await(' '(void)('
mutate min-copies-awaited server/group/primary.c '!needs_min_copies ||' 'true ||'
mutate swap-is-conditional server/group/drive.c 'if (arbiter->status != RPKV_OK)' 'if (!is_answered)'
mutate listed-when-whole server/group/primary.c 'peer->has_caught_up ?' 'peer->state >= PEER_COPYING ?'
mutate added-is-awaited server/group/primary.c 'peer->may_be_listed |= listing->entries[index].listed != 0' ''
mutate dropped-is-awaited server/group/primary.c 'peer->may_be_listed |= listing' 'peer->may_be_listed = listing'
mutate only-listed-lead server/group/election.c 'roster_listed(&member->roster, member->name) == member->replicas.incarnation' \
	'member->contents == CONTENTS_STREAM'
mutate lower-epoch-refused server/group/backup.c 'request->epoch < state->promised_epoch' false
mutate epoch-stored server/group/backup.c 'membership.promised_epoch = epoch;' ''
mutate old-link-refused server/group/backup.c 'return fail(RPKV_FENCED, "it has heard' '(void)fail(RPKV_FENCED, "it has heard'
mutate fenced-first server/group/primary.c 'primary_has_all_copies(member, false) &&' ''
mutate longest-leads server/group/peer.c 'found->position > member->shipped_position' false
mutate listed-keeps-all server/group/peer.c 'peer->may_be_listed || member->role != ROLE_PRIMARY' false
mutate prefix-checked kv/engine/replica.c 'return position <=' 'return true || position <='
mutate copy-marked-unfinished kv/engine/replica.c 'super->membership.is_filling = true;' ''
mutate lease-checked kv/session/term.c 'if (has_lease)' 'if (true)'
mutate term-checked kv/session/term.c 'return ANSWER_NEVER;' 'return ANSWER_NOW;'
mutate lease-from-asking server/group/peer.c 'receipt.sent_at_ns +' 'clock_lease_ns() +'
mutate lease-allows-drift server/group/peer.c 'USED_TENTHS_OF_LEASE 9' 'USED_TENTHS_OF_LEASE 10'
mutate grant-outwaited server/group/primary.c 'now_ns >= atomic_load(&member->granted_until_ns)' true
mutate grant-outlasts-restart server/group/join.c 'membership.longest_lease_ms * NS_PER_MS' 0
mutate marks-shipped kv/log/time_mark.c 'replicas != NULL && !replicas' 'false && !replicas'
mutate stamps-restarted kv/engine/replica.c 'status = lease_close(&store->writers[i]);' ';'
mutate new-incarnation server/group/join.c 'membership.incarnation + member->file_id' 0
mutate backups-budget kv/write/plan.c 'charge > writer->backups_budget' false
mutate shipment-written-first server/group/peer_link.c 'status == RPKV_OK && link->range.unwritten_bytes == 0' 'status == RPKV_OK'
mutate backups-budget-blind kv/write/plan.c 'MOST_CHARGE_PER_BYTE * charge <= writer->backups_budget' true
mutate blind-leaves-budget kv/write/plan.c 'budget) - charge >=' 'budget) + INT32_MAX >='
mutate shipment-rebound kv/write/commit.c 'IN_MESSAGES || write->is_stamped' IN_MESSAGES
mutate every-ring-flushed client/remote/own_witness.c 'all_are_flushed &= is_flushed(copy)' \
	'all_are_flushed &= i > 0 || is_flushed(copy)'
mutate ring-not-overrun client/remote/own_witness.c 'end - witness->covered > witness->ring_bytes' false
mutate coverage-shipped kv/write/coverage.c 'load_coverage(store, coverage, RECORD_CONTINUES' \
	'load_coverage(store, (struct ring_coverage){witness->id, start, witness->ring_bytes}, RECORD_CONTINUES'
mutate covered-before-message client/remote/route.c 'own_witness_tell(&remote->witness, 1)' RPKV_OK
mutate covered-before-greeting kv/session/session.c 'coverage_end_orphans(session->store)' RPKV_OK
mutate covered-before-sync kv/session/request.c 'coverage_drain(session->store)' RPKV_OK
mutate rings-replayed kv/write/coverage.c 'witness_find(store, coverage.witness_id);' 'NULL;'
mutate revoked-before-read kv/write/witness.c '!holder_is_done && is_within' 'false && is_within'
mutate end-shipped kv/write/coverage.c 'atomic_load(&witness->covered), 0}' 'atomic_load(&witness->covered), witness->ring_bytes}'
mutate listed-without-rings server/group/primary.c '&& !witnesses_are_open(member->store)' ''
mutate ring-kept-until-ended kv/write/coverage.c 'else if (has_ended(store, witness))' else
mutate ring-outlasts-restart kv/engine/recover.c 'status = witness_recover(store, segment);' \
	'status = segment_checkpoint(store, segment, SEGMENT_CLOSED, 0);'
mutate joined-only-while-open kv/write/coverage.c 'is_open(&content, id) && witness_find' 'witness_find'
mutate ring-prepaid kv/write/coverage.c '	return load_relaxed(&store->budget) >=' '	return true || load_relaxed(&store->budget) >='

# These keep a group serving while a fault lasts, which the simulation does not ask of it.
script=test_group.sh CASE=hears_nobody mutate deaf-drops-nobody server/group/primary.c \
	'primary_may_be_deaf(member, peer, now_ns)' false
script=test_group_histories.sh mutate circle-of-leads-left client/remote/members.c \
	'members->leads_in_a_row++ < MOST_LEADS_IN_A_ROW' true
report_mutants
