/* A session's life: opening, greeting, and closing. */
#include "kv/session/session.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "kv/base/error.h"
#include "kv/base/fork.h"
#include "kv/engine/engine.h"
#include "kv/log/history.h"
#include "kv/read/snapshot.h"
#include "kv/reclaim/expire.h"
#include "kv/session/clients.h"
#include "kv/session/long_reply.h"
#include "kv/session/name.h"
#include "kv/session/term.h"
#include "kv/write/coverage.h"

static void wake(struct sender *sender)
{
	const struct session *session = (struct session *)sender;

	session->host.wake(session->host.access.context);
}

void session_open(struct session *session, struct store *store, const struct session_host *host)
{
	*session = (struct session){.sender.wake = wake,
	                            .store = store,
	                            .host = *host,
	                            .room = LARGEST_REPLY_ROOM,
	                            .watcher.sender = &session->sender};
	session->card.opened_ms = store_steady_ms(store);
	snprintf(session->card.peer, sizeof(session->card.peer), "%s",
	         host->peer != NULL ? host->peer : "");
	lock_acquire(&store->sessions_lock);
	session->card.id = ++store->opened_sessions;
	LIST_INSERT_HEAD(&store->sessions, session, entry);
	lock_release(&store->sessions_lock);
}

void session_close(struct session *session)
{
	struct store *store = session->store;

	buffer_free(&session->watched_prefix);
	buffer_free(&session->staged);
	if (is_inherited(store->generation)) {
		buffer_free(&session->out);
		return;
	}
	lease_surrender(&session->sender, true);
	if (session->sender.witness_id != 0)
		witness_abandon(store, &session->sender);
	snapshot_close(store, session, 0);
	long_reply_close(session);
	history_unwatch(store, &session->watcher);
	/* It leaves the list last, so that a handle that reconnects finds a closing lease. */
	lock_acquire(&store->sessions_lock);
	LIST_REMOVE(session, entry);
	store->gets_of_closed_sessions += (uint64_t)load_relaxed(&session->gets);
	store->one_sided_gets_of_closed_sessions +=
		(uint64_t)load_relaxed(&session->one_sided_gets);
	lock_release(&store->sessions_lock);
	buffer_free(&session->out);
}

/*
 * What an earlier connection of this handle still has in flight must not overtake the new one.
 * Returns whether there is one.
 */
static bool supersede(struct session *session, const struct hello *hello)
{
	struct session *other;
	bool any = false;

	/* A reader has nothing in flight, and must not be able to fence a writer. */
	if (session->card.reads_only)
		return false;
	lock_acquire(&session->store->sessions_lock);
	LIST_FOREACH (other, &session->store->sessions, entry) {
		if (other != session && other->handle_id == hello->handle_id) {
			struct session *older =
				other->connection <= hello->connection ? other : session;

			atomic_store(&older->sender.barred, RPKV_FENCED);
			any = true;
		}
	}
	session->handle_id = hello->handle_id;
	session->connection = hello->connection;
	lock_release(&session->store->sessions_lock);
	return any;
}

static int check_hello(const struct store *store, const uint8_t *frame, struct hello *hello)
{
	static const uint8_t no_pool[sizeof(hello->pool_id)];
	uint32_t protocol = 0;

	if (!frame_payload(frame, &protocol, sizeof(protocol)) || protocol != PROTOCOL_VERSION)
		return fail(RPKV_UNSUPPORTED,
		            "the client speaks protocol %" PRIu32
		            " and the server %d; upgrade the older",
		            protocol, PROTOCOL_VERSION);
	if (!frame_payload(frame, hello, sizeof(*hello)) || hello->handle_id == 0 ||
	    hello->name_length > MAX_WRITER_NAME ||
	    sizeof(struct frame) + sizeof(*hello) + hello->name_length > frame_at(frame).length)
		return fail(RPKV_INVALID, "the client's greeting is malformed");
	if (hello->format != RECORD_FORMAT)
		return fail(RPKV_UNSUPPORTED,
		            "the client writes records of format %" PRIu32
		            " and the pool has %d; upgrade the older",
		            hello->format, RECORD_FORMAT);
	if (memcmp(hello->pool_id, no_pool, sizeof(no_pool)) != 0 &&
	    memcmp(hello->pool_id, store->layout.super.pool_id, sizeof(no_pool)) != 0)
		return fail(RPKV_WRONG_STORE,
		            "the server now holds another pool than the one that this "
		            "handle opened; put that back, or open a new handle");
	return RPKV_OK;
}

/* In a group, APM means witnesses. */
static uint32_t offer_of(const struct session *session)
{
	const struct session_host *host = &session->host;

	return (host->access.expose != NULL && session->store->replicas == NULL ? WELCOME_LEASES
	                                                                        : 0U) |
	       (host->apm_refusal == NULL ? WELCOME_APM : 0U) |
	       (host->medium->survives_power_loss ? WELCOME_SURVIVES_POWER_LOSS : 0U);
}

/* RPKV_AGAIN while the view is being exposed. */
static int check_view(const struct session_host *host, const struct hello *hello)
{
	struct view view;
	struct view_extras extras;

	if (!(hello->needs & WELCOME_VIEW) || hello->name_length == 0 || hello->name_stamp != 0 ||
	    host->show == NULL)
		return RPKV_OK;

	const int status = host->show(host->access.context, &view,
	                              hello->abilities & HELLO_TAKES_VIEW_EXTRAS ? &extras : NULL);

	if (status == RPKV_OK || status == RPKV_AGAIN)
		return status;
	return fail(RPKV_UNSUPPORTED, "one-sided reads are not on offer: %s", rpkv_errmsg());
}

static int welcome(struct session *session, struct welcome reply)
{
	const struct session_host *host = &session->host;
	const struct superblock *super = &session->store->layout.super;
	const char *refusal = host->apm_refusal != NULL ? host->apm_refusal : "";
	const size_t text_bytes = strlen(refusal) + 1;
	uint8_t *payload =
		frame_begin(&session->out, (struct frame){(uint32_t)(sizeof(reply) + text_bytes),
	                                                  FRAME_HELLO, RPKV_OK, 0});

	if (payload == NULL)
		return RPKV_IO;
	reply.protocol = PROTOCOL_VERSION;
	reply.flags |= offer_of(session);
	if (reply.flags & WELCOME_LEASES && session->store->format >= FORMAT_WITH_LEASE_CHAINS)
		reply.flags |= WELCOME_LEASE_CHAINS;
	memcpy(reply.pool_id, super->pool_id, sizeof(reply.pool_id));
	reply.hash_seed = super->hash_seed;
	reply.max_value = super->max_value;
	reply.medium = host->medium->kind;
	reply.term = (uint32_t)session->sender.term;
	if (session->store->replicas != NULL)
		reply.flags |= WELCOME_GROUP;
	/* A backup that has not caught up may not have the group's id yet. */
	if (session->store->replicas != NULL && session->sender.term == 0)
		memset(reply.pool_id, 0, sizeof(reply.pool_id));
	memcpy(payload, &reply, sizeof(reply));
	memcpy(payload + sizeof(reply), refusal, text_bytes);
	session->greeted = true;
	return RPKV_OK;
}

void session_note_refusal(const struct session *session, int status)
{
	if (session->host.refused != NULL)
		session->host.refused(session->host.access.context, status);
}

/* Fences the handle's earlier connections, and its name's other holders. */
static int take_over(struct session *session, struct commit_queue *queue, const uint8_t *frame,
                     const struct hello *hello, uint64_t *name_stamp)
{
	commit_queue_drain(queue);
	lock_acquire(&session->store->names_lock);
	if (supersede(session, hello))
		leases_evict_barred(session->store);

	/* Its earlier appends come before all that it sends now, and it may ask where they ended.
	 */
	int status = coverage_end_orphans(session->store);

	if (status == RPKV_OK && hello->name_length > 0)
		status = name_claim(session, frame + sizeof(struct frame) + sizeof(*hello),
		                    hello->name_length, name_stamp);
	lock_release(&session->store->names_lock);
	return status;
}

/* A client may stay with a backup only to ask about that member. */
static int greet_as_backup(struct session *session, const struct hello *hello)
{
	static const uint8_t no_pool[sizeof(hello->pool_id)];

	session->abilities = hello->abilities;
	if (!(hello->abilities & HELLO_FOLLOWS_PRIMARY))
		return frame_append_failure(&session->out, FRAME_HELLO,
		                            term_explain_backup(session, RPKV_IO));
	if (hello->name_length > 0 || memcmp(hello->pool_id, no_pool, sizeof(no_pool)) != 0)
		return term_send_on(session);
	return welcome(session, (struct welcome){0});
}

int session_greet(struct session *session, struct commit_queue *queue, const uint8_t *frame)
{
	struct store *store = session->store;
	struct hello hello;
	struct welcome reply = {0};
	int status = check_hello(store, frame, &hello);

	if (store->replicas != NULL && (status == RPKV_OK || status == RPKV_WRONG_STORE) &&
	    !term_enter(session))
		return greet_as_backup(session, &hello);
	if (status != RPKV_OK)
		session_note_refusal(session, status);
	else
		status = check_view(&session->host, &hello);
	if (status == RPKV_AGAIN)
		return session_stall(session, STALL_EXPOSURE);
	if (status != RPKV_OK)
		return frame_append_failure(&session->out, FRAME_HELLO, status);
	session->abilities = hello.abilities;
	client_set_name(session, frame + sizeof(struct frame) + sizeof(hello), hello.name_length);
	/* Release 1.0 maps a shared file once for each connection. */
	if (!(hello.abilities & HELLO_MAPS_GROWTH) && session->host.shares_mappings)
		session->sender.mapped_segments = store->segment_count;
	session->sender.answers_recalls = hello.abilities & HELLO_ANSWERS_RECALLS;
	/* A handle that is about to turn the welcome down must fence nobody. */
	if (hello.needs & ~(offer_of(session) | WELCOME_VIEW))
		return welcome(session, reply);
	reply.name_stamp = hello.name_stamp;
	if (!queue->defers)
		status = take_over(session, queue, frame, &hello, &reply.name_stamp);
	else if (hello.name_length > 0 || supersede(session, &hello) ||
	         witnesses_have_handle(store, hello.handle_id))
		return NEEDS_ERRAND;
	if (status != RPKV_OK)
		return frame_append_failure(&session->out, FRAME_HELLO, status);
	if (hello.lease_nonce != 0 &&
	    (store->replicas != NULL ? coverage_find_end : lease_find_end)(store, hello.lease_nonce,
	                                                                   &reply.lease_end))
		reply.flags |= WELCOME_LEASE_END_KNOWN;
	return welcome(session, reply);
}

/* A file that has been removed survives not even its closing. */
static bool has_a_name(const struct medium *medium)
{
	struct stat file;

	return fstat(medium->fd, &file) != 0 || file.st_nlink > 0;
}

static void describe_role(const struct replicas *replicas, rpkv_store_stats *stats)
{
	rpkv_group_info group;

	replicas->calls->describe(replicas->context, &group);
	stats->role = group.members[0].role;
	stats->copies = 0;
	for (size_t i = 0; i < group.member_count; i++)
		stats->copies += group.members[i].role == RPKV_ROLE_PRIMARY ||
		                 group.members[i].role == RPKV_ROLE_IN_SYNC;
}

void sessions_describe(struct store *store, const struct medium *medium, rpkv_store_stats *stats)
{
	*stats = (rpkv_store_stats){
		.medium = medium->kind,
		.survives_power_loss = medium->survives_power_loss && has_a_name(medium),
		.cpu_ns = clock_cpu_ns(),
	};
	engine_describe(store, stats);
	if (store->replicas != NULL)
		describe_role(store->replicas, stats);
	lock_acquire(&store->sessions_lock);
	stats->served_gets = store->gets_of_closed_sessions;
	stats->one_sided_gets = store->one_sided_gets_of_closed_sessions;
	const struct session *other;

	LIST_FOREACH (other, &store->sessions, entry) {
		stats->served_gets += (uint64_t)load_relaxed(&other->gets);
		stats->one_sided_gets += (uint64_t)load_relaxed(&other->one_sided_gets);
		stats->connections += !other->host.embedded && !other->is_primary;
	}
	lock_release(&store->sessions_lock);
}

/* A write may then be pending for long, and with it whatever else would wait for the medium. */
static bool lacks_copies(const struct store *store)
{
	return store->replicas != NULL && !atomic_load(&store->replicas->has_min_copies);
}

int session_report(struct session *session, const struct commit_queue *queue)
{
	rpkv_store_stats stats;

	/* Keys that have expired must not be counted. */
	if (expire_is_behind(session->store) && !lacks_copies(session->store)) {
		if (queue->defers)
			return NEEDS_ERRAND;
		if (!expire_catch_up(session->store, &session->progress.sweep_pass))
			return session_stall(session, STALL_STEP);
	}
	sessions_describe(session->store, session->host.medium, &stats);
	stats.offers_apm = session->host.apm_refusal == NULL;
	return frame_append(&session->out, FRAME_STATS, &stats, sizeof(stats));
}
