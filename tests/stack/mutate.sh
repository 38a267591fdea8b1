#!/bin/bash
# Removes each safeguard of the protocol in turn, in a copy of the tree, and expects the simulation,
# or a suite that stages its rarest races, to fail. An argument picks safeguards by a regular expression.
set -euo pipefail
# shellcheck source=tests/support/mutants.sh
source "$(dirname "$0")/../support/mutants.sh"

passes() {
	local suite
	make -s -j"$(nproc)" BUILD=build CPPFLAGS=-w CFLAGS=-O1 build/bin/kv{cli,server} \
		build/tests/test_{bad_peers,chains,crashes,lookups,outage,outcomes,stack,steps,transport} || exit 1
	for suite in test_chains test_lookups test_outcomes test_steps test_stack \
		'test_transport shm://socket' 'test_transport ofi://127.0.0.1:0' test_outage \
		test_crashes test_bad_peers; do
		# shellcheck disable=SC2086 # a suite may have an argument
		BUILD=$PWD/build timeout 120 build/tests/$suite >log 2>&1 || return
	done
}

passes || { cat log && echo "The simulation fails without a mutation." && exit 1; }

mutate shard-version client/remote/lookup.c 'lookup->head.version == lookup->head_before.version &&' ''
mutate shard-busy client/remote/lookup.c '&& lookup->head.version % 2 == 0' ''
mutate shard-width client/remote/lookup.c 'lookup->head.buckets != lookup->head_before.buckets' false
mutate absence-confirmed client/remote/lookup.c 'else if (shard_stood_still(lookup))' 'else if (true)'
mutate slot-marked kv/table/table.c 'slot | SLOT_CHANGING' slot
mutate slot-mark-heeded client/remote/lookup.c '!(lookup->slot & SLOT_CHANGING)' true
mutate batch-marked-whole kv/write/commit.c 'write < batch + length; write++' 'write == batch; write++'
mutate change-counted kv/table/table.c 'load_relaxed(count) + 1' 'load_relaxed(count)'
mutate change-count-heeded client/remote/lookup.c 'remembered.change_count == lookup->change_count' true
mutate slot-read-again client/remote/lookup.c 'lookup->slot_again == lookup->slot' true
mutate nonce-known-before client/remote/lookup.c 'known->learned_at <= lookup->nonces_before' true
mutate torn-value client/remote/lookup.c '(out) + start).status != RPKV_OK' '(out) + start).status == 99'
mutate gets-in-key-order client/remote/reads.c 'op_key(db, earlier).hash == hash' false
mutate gets-behind-appends client/remote/reads.c 'return op->kind != OP_GET &&' 'return op->kind != OP_GET && op->kind != OP_APPEND &&'
mutate epoch client/remote/lookup.c 'direct_is_current(direct)' true
mutate guard-after-flush transport/shm/access.c '!guard_stands((struct shm_window *)window)' false
mutate guard-after-lock transport/shm/access.c 'fenced = !guard_stands(window)' 'fenced = false'
mutate client-flush client/remote/route.c 'one_sided->flush(' \
	'one_sided->completed(remote->server.link, &ticket); ticket += !ticket; (void)('
mutate flush-awaited client/remote/route.c 'op->ticket > remote->server.completed_ticket' false
mutate overtaking client/remote/route.c 'would_overtake(db, op)' false
mutate overtaken-get client/remote/outcome.c 'is_overtaken(db, number)' false
mutate own-appends client/remote/outcome.c 'appends_unpublished = true' 'appends_unpublished = false'
mutate old-connection kv/session/session.c 'atomic_store(&older->sender.barred, RPKV_FENCED)' ''
mutate lease-polling kv/engine/engine.c 'leases_poll(store)' NEVER
mutate each-lease-flushed client/remote/route.c 'op->lease_nonce != flushed_lease' false
mutate move-awaited client/remote/route.c '!earlier_leases_are_complete(db)' false
mutate chain-recovered kv/engine/recover.c 'segment->stored.lease_nonce < first->stored.lease_nonce' false
mutate chain-polled kv/write/chain.c 'chain->polling_until = find_last_written(chain)' 'chain->polling_until = UINT64_MAX'
mutate chain-drained kv/write/chain.c 'uint32_t index = chain->offered - 1' 'uint32_t index = 0'
mutate chain-end-named kv/write/chain.c 'last_nonce == 0 || end != start' 'last_nonce == 0'
mutate later-lease-unknown client/remote/outcome.c '(whole_chain || place.nonce <= notice.nonce)' true
mutate short-lease-noticed client/remote/outcome.c 'is_past_end(notice, append)' false
mutate other-chain-ignored client/remote/outcome.c 'is_same_chain &&' ''
mutate no-chains-in-format-1 kv/session/session.c 'session->store->format >= FORMAT_WITH_LEASE_CHAINS' true
mutate seized-link-closed kv/write/chain.c 'chain->access.disconnect(chain->access.context)' ''
mutate recall-awaited kv/write/chain.c '!is_within_reach_of_nic(chain)' true
mutate link-closed-first server/connection.c 'shared_link_sever(&connection->link);
	session_close(&connection->session);' 'session_close(&connection->session);
	shared_link_sever(&connection->link);'
mutate release-is-final client/remote/route.c 'server->leases.revoked = true' ''
mutate old-reader-untold kv/session/lending.c 'session->has_view && !notice.known' false
mutate old-flush-distrusted kv/session/lending.c 'request.flushed &&' 'request.flushed ||'
mutate bad-record-told kv/session/lending.c 'status == RPKV_INVALID && !is_release_1_0(session)' false
mutate flush-range transport/channel/access.c '.offset = from, .length = length' \
	'.offset = from + length - WORD_BYTES, .length = WORD_BYTES'
mutate flush-of-all-writes transport/channel/access.c 'min_u64(window->unflushed_from, from)' from
mutate flush-in-pieces transport/channel/access.c 'target->unflushed_from == target->unflushed_to;' 'true;'
mutate send-behind-flush transport/channel/post.c 'message->after_ticket > channel->completed_ticket' false
mutate source-stays-pinned transport/channel/memory.c 'memory->needed_until > retired' false
mutate own-write-awaited kv/session/commit_queue.c 'has_gathered(queue, session, hash));' 'false);'
mutate own-group-awaited kv/session/request.c 'return session_stall(session, STALL_COMMIT);' 'return RPKV_OK;'
mutate reply-awaits-commit server/pending.c 'commit_queue_holds(&loop->queue, &connection->session)' false
mutate pin-copied kv/reclaim/clean.c 'pin_move_aside(store, cleaner->victim);' ''
mutate snapshot-follows kv/reclaim/clean.c 'snapshots_are_open(store)' false
mutate expiry-marked kv/session/request.c 'time_mark_now(session->store);' ';'
mutate horizon-raised kv/reclaim/clean.c ' || history_give_up(store, victim) != RPKV_OK' ''
mutate horizon-durable kv/log/history.c 'const int status = write_horizon(store, horizon);' 'const int status = RPKV_OK;'
mutate one-counter kv/log/history.c 'max_u64(writer->last_stamp, load_relaxed(&history->position))' 'writer->last_stamp'
mutate upgraded-first kv/engine/configure.c 'if (super.format != FORMAT_VERSION)' 'if (false)'
mutate grown-descriptors kv/format/layout.c 'return persist_descriptors(layout, first, end);' 'return 0;'
report_mutants
