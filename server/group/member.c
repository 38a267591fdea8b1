/* A member's life: its options, its thread, and the calls that the engine makes of it. */
#include "server/group/member.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "kv/base/clock.h"
#include "kv/base/descriptor.h"
#include "kv/log/time_mark.h"
#include "kv/session/session.h"
#include "kv/write/coverage.h"

#define DEFAULT_MIN_COPIES 2
#define DEFAULT_FAILOVER_MS 1000
#define SHORTEST_FAILOVER_MS 50
#define LONGEST_FAILOVER_MS 600000

static bool is_in_term(const struct member *member)
{
	return member->role >= ROLE_BEGINNING && member->role <= ROLE_DRAINING;
}

static void ship_to_all(struct member *member)
{
	const uint64_t now_ns = clock_lease_ns();

	FOR_EACH_PEER (peer, member)
		peer_ship(member, peer, now_ns);
}

static void ship(void *context, struct buffer *records, uint64_t last)
{
	struct member *member = context;

	lock_acquire(&member->drive_lock);
	if (is_in_term(member)) {
		const struct buffer emptied = member->last_shipment;

		member->last_shipment = *records;
		*records = emptied;
		member->shipped_position = last;
		ship_to_all(member);
	}
	lock_release(&member->drive_lock);
}

/* With the drive lock. Returns whether the term still stands. */
static bool drive_until_copied(struct member *member, bool needs_min_copies)
{
	while (is_in_term(member)) {
		drive_step(member);
		if (is_in_term(member) && primary_has_all_copies(member, needs_min_copies)) {
			spinner_progress(&member->spinner);
			return true;
		}
		if (is_in_term(member) && !spinner_continues(&member->spinner, clock_now_ns()))
			drive_sleep(member, false);
	}
	return false;
}

static void await(void *context, bool needs_min_copies)
{
	struct member *member = context;

	lock_acquire(&member->drive_lock);
	drive_until_copied(member, needs_min_copies);
	lock_release(&member->drive_lock);
}

static bool share_marks(void *context, const struct stored_marks *marks)
{
	struct member *member = context;

	lock_acquire(&member->drive_lock);
	if (is_in_term(member)) {
		member->marks = *marks;
		ship_to_all(member);
	}

	const bool is_shared = drive_until_copied(member, false);

	lock_release(&member->drive_lock);
	return is_shared;
}

static int serve(void *context, struct session *session, bool may_wait, const uint8_t *frame)
{
	switch (frame_at(frame).type) {
	case FRAME_FENCE:
		return backup_serve_fence(context, session, may_wait, frame);
	case FRAME_SHIP:
		return backup_serve_shipment(context, session, may_wait, frame);
	default:
		return view_serve(context, session, frame);
	}
}

/* Its stream stands still from here on, so what it compares with the others' stays true. */
static void store_epoch(struct member *member, uint64_t epoch)
{
	struct store *store = member->store;
	struct lineage lineage;

	lock_release(&member->drive_lock);
	lock_acquire(&member->stream_lock);

	int status = atomic_load(&member->highest_epoch) == epoch &&
	                             !atomic_load(&member->wants_emptying)
	                     ? replica_become_backup(store)
	                     : RPKV_FENCED;

	if (status == RPKV_OK)
		status = backup_promise(member, epoch);
	lineage_read(store, &lineage);

	const struct stored_marks marks = time_marks_stored(store);

	lock_release(&member->stream_lock);
	lock_acquire(&member->drive_lock);
	if (member->role != ROLE_ELECTED || member->epoch != epoch)
		return;
	if (status != RPKV_OK) {
		primary_step_down(member, NULL);
		return;
	}
	member->lineage = lineage;
	member->marks = marks;
	member->shipped_position = atomic_load(&store->history.position);
	buffer_clear(&member->last_shipment);
	member->role = ROLE_GATHERING;
}

static int open_term(struct member *member, uint64_t epoch, const struct stored_marks *marks)
{
	int status = RPKV_FENCED;

	/* With the lock, so that a newer primary's fence either prevents the term or ends it. */
	lock_acquire(&member->stream_lock);
	if (atomic_load(&member->highest_epoch) == epoch)
		status = time_marks_adopt(member->store, marks);
	if (status == RPKV_OK)
		status = backup_forget_older_grants(member);
	if (status == RPKV_OK) {
		replica_become_primary(member->store);
		atomic_store(&member->contents, CONTENTS_STREAM);
		atomic_store(&member->replicas.term, epoch);
	}
	lock_release(&member->stream_lock);
	return status;
}

static void begin_term(struct member *member, uint64_t epoch)
{
	const struct stored_marks marks = member->marks;
	const struct lineage lineage = member->lineage =
		lineage_extended(member->store, &member->lineage);

	lock_release(&member->drive_lock);

	int status = open_term(member, epoch, &marks);
	uint32_t lost_rings = 0;

	if (status == RPKV_OK)
		status = lineage_write(member->store, &lineage, epoch);
	if (status == RPKV_OK)
		status = coverage_replay(member->store, epoch, &lost_rings);
	if (lost_rings > 0)
		member_log(member,
		           "found damage, through which the latest appends of %" PRIu32
		           " writers may be lost; run kvcli check",
		           lost_rings);
	lock_acquire(&member->drive_lock);
	if (member->role != ROLE_BEGINNING || status != RPKV_OK) {
		primary_step_down(member, NULL);
		return;
	}
	member->role = ROLE_PRIMARY;
	view_note_primary(member, epoch, member->address);
	view_update(member, clock_lease_ns());
	primary_offer_witnesses(member, clock_lease_ns());
	atomic_store(&member->replicas.is_open, true);
	member_log(member, "is the primary, in epoch %" PRIu64 "%s", epoch,
	           atomic_load(&member->replicas.has_min_copies)
	                   ? ""
	                   : "; it refuses writes until --min-copies members are in sync");
}

static void *run(void *argument)
{
	struct member *member = argument;

	lock_acquire(&member->drive_lock);
	for (;;) {
		drive_step(member);
		if (atomic_load(member->host.is_halting))
			break;
		if (member->role == ROLE_ELECTED)
			store_epoch(member, member->epoch);
		else if (member->role == ROLE_BEGINNING)
			begin_term(member, member->epoch);
		else
			drive_sleep(member, true);
	}
	if (member->role != ROLE_BACKUP)
		primary_step_down(member, NULL);
	lock_release(&member->drive_lock);
	return NULL;
}

static int read_address(struct member *member, const char *text, bool is_given)
{
	struct address address;
	const int status = parse_address(text, &address);

	if (status != RPKV_OK)
		return status;
	if (address.scheme == SCHEME_PATH || scheme_is_redis(address.scheme) ||
	    strchr(text, '\n') != NULL ||
	    (address.scheme == SCHEME_SHM && address.host[0] != '/') ||
	    strcmp(address.host, "0.0.0.0") == 0 || strcmp(address.host, "::") == 0 ||
	    (address.scheme != SCHEME_SHM && address.port == 0))
		return fail(
			RPKV_INVALID,
			"other members cannot reach this one at %s; %s --advertise with a host's "
			"own "
			"address or a socket's whole path, after tcp://, rdma://, ofi:// or shm://",
			text, is_given ? "mend" : "give");
	format_address(&address, member->address);
	return RPKV_OK;
}

static int read_options(struct member *member, const rpkv_server_options *options,
                        const char *listener)
{
	const uint32_t failover_ms =
		options->failover_after_ms != 0 ? options->failover_after_ms : DEFAULT_FAILOVER_MS;
	int status = roster_check_name(options->group, "--group");

	if (status == RPKV_OK)
		status = roster_check_name(options->member, "--member");
	if (status != RPKV_OK)
		return status;
	if (options->arbiter == NULL)
		return fail(RPKV_INVALID, "a group needs an arbiter; give --etcd URL");
	if (options->min_copies > RPKV_MAX_MEMBERS)
		return fail(RPKV_INVALID, "a group has at most %d members; lower --min-copies",
		            RPKV_MAX_MEMBERS);
	if (failover_ms < SHORTEST_FAILOVER_MS || failover_ms > LONGEST_FAILOVER_MS)
		return fail(RPKV_INVALID,
		            "--failover-after is out of range; give from 50ms to 10m");
	snprintf(member->group, sizeof(member->group), "%s", options->group);
	snprintf(member->name, sizeof(member->name), "%s", options->member);
	member->failover_ns = failover_ms * NS_PER_MS;
	member->min_copies = options->min_copies != 0 ? options->min_copies : DEFAULT_MIN_COPIES;
	member->may_found = options->bootstrap;
	member->spinner.mode = options->wait;
	return read_address(member, options->advertise != NULL ? options->advertise : listener,
	                    options->advertise != NULL);
}

int member_open(struct member *member, const rpkv_server_options *options, const char *listener,
                const struct member_host *host)
{
	static const struct replica_calls calls = {.ship = ship,
	                                           .await = await,
	                                           .share_marks = share_marks,
	                                           .serve = serve,
	                                           .locate_primary = view_locate_primary,
	                                           .locate_witnesses = view_locate_witnesses,
	                                           .describe = view_describe};

	*member =
		(struct member){.replicas = {.calls = &calls, .context = member},
	                        .host = *host,
	                        .bell_fd = DESCRIPTOR_FROM(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))};
	arbiter_open(&member->arbiter, options->arbiter, options->arbiter_context, member->bell_fd);
	if (member->bell_fd < 0)
		return fail_errno("cannot set up the server's event loop");

	const int status = read_options(member, options, listener);
	const struct certificate_files files = CERTIFICATE_FILES_OF(options);

	view_update(member, 0);
	return status == RPKV_OK
	               ? credentials_open(&member->credentials, options->auth_file,
	                                  files.certificate != NULL ? &files : NULL, TLS_MEMBER)
	               : status;
}

int member_start(struct member *member)
{
	int error = member->arbiter.worker.started ? 0 : worker_start(&member->arbiter.worker);

	member->stepped_at_ns = 0;
	if (error == 0)
		error = thread_start(&member->thread, run, member);
	member->is_started = error == 0;
	return error;
}

void member_stop(struct member *member)
{
	member_ring(member);
	if (member->is_started)
		pthread_join(member->thread, NULL);
	member->is_started = false;
}

void member_close(struct member *member)
{
	arbiter_close(&member->arbiter);
	buffer_free(&member->last_shipment);
	buffer_free(&member->records);
	buffer_free(&member->writes);
	credentials_close(&member->credentials);
	descriptor_close(member->bell_fd);
}
