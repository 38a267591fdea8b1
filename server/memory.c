/* A connection's share of the memory budget: what it may take, and giving it back. */
#include "kv/session/long_reply.h"
#include "server/server.h"

#define RECEIVE_BYTES (8 * KIB)
#define BUSY_RECEIVE_BYTES (64 * KIB)
/* So much is never refused, and is not counted, or a crowd of small clients would starve the rest.
 */
#define OWN_INPUT_BYTES (16 * KIB)
#define OWN_BYTES (32 * KIB)
#define OWN_BYTES_WHEN_SHORT (64 * KIB)
#define TRIM_EVERY_NS (500 * NS_PER_MS)
/* Buffers that are this many times larger than their recent use are left over from a burst. */
#define OVERSIZE 16
#define HOARDS_AFTER_NS (2 * NS_PER_S)
/* After so long a wait for memory, even a holder that goes on slowly, or waits too, must go. */
#define LONGEST_WAIT_NS (5 * NS_PER_S)
#define WANTED_LATELY_NS (600 * NS_PER_MS)

static struct memory_budget *budget_of(const struct connection *connection)
{
	return &connection->loop->server->memory_budget;
}

static int64_t counted_part(size_t bytes)
{
	return bytes > OWN_BYTES ? (int64_t)(bytes - OWN_BYTES) : 0;
}

static void set_share(struct connection *connection, size_t bytes)
{
	struct memory_budget *budget = budget_of(connection);
	const int64_t before = counted_part(connection->memory_bytes);
	const int64_t after = counted_part(bytes);

	connection->memory_bytes = bytes;
	if (after == before)
		return;
	memory_budget_add(budget, after - before);
	atomic_fetch_add(&budget->holders, (after > 0) - (before > 0));
}

void memory_count(struct connection *connection)
{
	const struct protocol *protocol = connection->endpoint->protocol;
	const size_t bytes =
		connection->in.capacity + connection->session.out.capacity +
		long_reply_bytes(&connection->session) +
		(protocol->memory_bytes != NULL ? protocol->memory_bytes(connection) : 0);
	struct loop *loop = connection->loop;

	if (bytes == connection->memory_bytes)
		return;
	set_share(connection, bytes);
	if (bytes > OWN_BYTES)
		loop_review_by(loop, clock_now_ns() + TRIM_EVERY_NS);
}

void memory_forget(struct connection *connection)
{
	set_share(connection, 0);
}

void memory_await(struct connection *connection)
{
	struct memory_budget *budget = budget_of(connection);
	const uint64_t now_ns = clock_now_ns();

	connection->starved = true;
	if (connection->starved_since_ns == 0)
		connection->starved_since_ns = now_ns;
	store_relaxed(&budget->wanted_at_ns, now_ns);
	if (now_ns > max_u64(connection->starved_since_ns, load_relaxed(&budget->granted_at_ns)) +
	                     LONGEST_WAIT_NS)
		store_relaxed(&budget->needed_at_ns, now_ns);
}

/* A pipeline's backlog is executed a little at a time, and so is never copied whole. */
static bool may_grow(const struct connection *connection, size_t bytes, enum memory_purpose purpose)
{
	const size_t copies =
		purpose == MEMORY_FOR_PIPELINE ? 1 : connection->endpoint->protocol->request_copies;

	return memory_budget_allows(budget_of(connection), bytes * copies, purpose);
}

/*
 * Requests that have come in part must not fill the budget, or none could end. So past a point a
 * request gets all the room that it can need at once, or none.
 */
static size_t room_to_finish(struct connection *connection)
{
	struct buffer *in = &connection->in;
	const size_t whole = connection->endpoint->protocol->request_bytes(connection);

	buffer_compact(in);

	const size_t rest = max_u64(whole - min_u64(buffer_length(in), whole), 1);

	if (!may_grow(connection, buffer_growth(in, rest), MEMORY_FOR_ONE_REQUEST))
		return 0;
	store_relaxed(&budget_of(connection)->granted_at_ns, clock_now_ns());
	return rest;
}

/* Input for which it has no use yet is left with the peer, unless that must send before it reads.
 */
static bool wants_input(const struct connection *connection)
{
	if (!connection->session.greeted)
		return buffer_length(&connection->in) < OWN_INPUT_BYTES;
	return connection->blocked ||
	       buffer_length(&connection->in) < connection->session.store->segment_bytes;
}

int memory_make_input_room(struct connection *connection)
{
	struct buffer *in = &connection->in;
	size_t bytes = connection->eager ? BUSY_RECEIVE_BYTES : RECEIVE_BYTES;
	const size_t growth = buffer_growth(in, bytes);

	if (!wants_input(connection))
		return RPKV_AGAIN;
	if (growth > 0 && !may_grow(connection, growth,
	                            connection->blocked ? MEMORY_FOR_PIPELINE : MEMORY_AT_EASE)) {
		bytes = in->capacity + buffer_growth(in, RECEIVE_BYTES) <= OWN_INPUT_BYTES
		                ? RECEIVE_BYTES
		                : buffer_growth(in, 1) == 0;
		if (bytes == 0 && connection->lacks_input)
			bytes = room_to_finish(connection);
	}
	if (bytes > 0)
		return buffer_reserve(in, bytes) != NULL ? RPKV_OK : RPKV_IO;
	if (connection->blocked || connection->lacks_input)
		memory_await(connection);
	return RPKV_AGAIN;
}

static void trim(struct connection *connection)
{
	const struct protocol *protocol = connection->endpoint->protocol;

	/* Room that was made for the rest of a request stays. */
	if (buffer_length(&connection->in) == 0 ||
	    connection->in.capacity > 2 * (size_t)connection->session.store->segment_bytes)
		buffer_trim(&connection->in);
	buffer_trim(&connection->session.out);
	if (protocol->trim != NULL)
		protocol->trim(connection);
	memory_count(connection);
}

void memory_end_turn(struct connection *connection)
{
	if (!connection->starved)
		connection->starved_since_ns = 0;
	memory_count(connection);
	if (connection->memory_bytes > OWN_BYTES_WHEN_SHORT &&
	    !memory_budget_allows(budget_of(connection), 0, MEMORY_AT_EASE))
		trim(connection);
}

bool memory_review(struct connection *connection, uint64_t now_ns)
{
	if (now_ns >= connection->trim_due_ns) {
		if (connection->memory_bytes > OWN_BYTES + OVERSIZE * connection->peak_bytes)
			trim(connection);
		connection->peak_bytes = 0;
		connection->trim_due_ns = now_ns + TRIM_EVERY_NS;
	}
	return connection->memory_bytes > OWN_BYTES;
}

/* Dropping one that holds far less than the others would free little, and be unfair. */
static bool is_greedy(const struct connection *connection)
{
	const struct memory_budget *budget = budget_of(connection);

	return connection->memory_bytes > OWN_BYTES_WHEN_SHORT &&
	       2 * counted_part(connection->memory_bytes) * load_relaxed(&budget->holders) >=
	               load_relaxed(&budget->used) - load_relaxed(&budget->pinned);
}

/* It is its client that does not go on. */
static bool is_stalled(const struct connection *connection, uint64_t now_ns)
{
	return now_ns > connection->active_at_ns + HOARDS_AFTER_NS &&
	       (connection->blocked || (connection->lacks_input && !connection->starved));
}

static bool was_lately(const _Atomic uint64_t *time_ns, uint64_t now_ns)
{
	return load_relaxed(time_ns) != 0 && now_ns <= load_relaxed(time_ns) + WANTED_LATELY_NS;
}

static struct connection *find_greediest(struct loop *loop, bool only_stalled, uint64_t now_ns)
{
	struct connection *greediest = NULL;
	struct connection *connection;

	LIST_FOREACH (connection, &loop->connections, entry)
		if (!connection->parked && !connection->failed && is_greedy(connection) &&
		    (!only_stalled || is_stalled(connection, now_ns)) &&
		    (greediest == NULL || connection->memory_bytes > greediest->memory_bytes))
			greediest = connection;
	return greediest;
}

struct connection *memory_find_hoarder(struct loop *loop, uint64_t freed_bytes, uint64_t now_ns)
{
	struct memory_budget *budget = &loop->server->memory_budget;

	if (freed_bytes > 0)
		return load_relaxed(&budget->used) - (int64_t)freed_bytes >
		                       budget->limit / 16 * MEMORY_AT_EASE
		               ? find_greediest(loop, true, now_ns)
		               : NULL;
	if (!was_lately(&budget->wanted_at_ns, now_ns))
		return NULL;

	struct connection *hoarder = find_greediest(loop, true, now_ns);

	if (hoarder == NULL && was_lately(&budget->needed_at_ns, now_ns))
		hoarder = find_greediest(loop, false, now_ns);
	/* Whoever still lacks memory once this one is gone will say so again. */
	if (hoarder != NULL) {
		store_relaxed(&budget->wanted_at_ns, 0);
		store_relaxed(&budget->needed_at_ns, 0);
	}
	return hoarder;
}
