/* Printing a store's changes, perhaps behind a snapshot, and waiting for more. */
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "kv/base/bytes.h"
#include "kv/base/clock.h"
#include "kv/base/error.h"
#include "kv/base/parse.h"
#include "tools/common/program.h"
#include "tools/kvcli/commands.h"
#include "tools/kvcli/formats/json_lines.h"
#include "tools/kvcli/reading.h"

#define WITHOUT_END UINT64_MAX
/* A writer that waits for a pool tries again every few milliseconds. */
#define QUIET_MS 20
#define MOST_QUIET_WAITS 100

struct following {
	const char *prefix;
	uint64_t position; /* up to which all is printed; at first perhaps RPKV_FROM_NOW */
	uint64_t until;
	uint64_t printed_position; /* of the last line */
	uint64_t printed_at_ns;    /* of the last with a position alone */
	bool prints_positions;
	bool until_now;
	bool wants_snapshot;
	/*
	 * For a pool's path: readable once a writer has closed it. Nobody could write while we held
	 * the pool, so we wait without it. Else -1.
	 */
	int closings_fd;
};

static int read_position(const char *option, const char *text, uint64_t *position)
{
	if (parse_count(text, position) != RPKV_OK || *position > INT64_MAX)
		return fail(RPKV_INVALID,
		            "%s takes a position, as follow and stats print it, or 'now'; not '%s'",
		            option, shown(text));
	return RPKV_OK;
}

static int read_options(const struct invocation *call, struct following *following)
{
	int status = RPKV_OK;

	if (call->snapshot && call->from != NULL)
		return fail(RPKV_INVALID,
		            "a snapshot has its own position; give --snapshot or --from, not both");
	if (call->from != NULL && strcmp(call->from, "now") != 0)
		status = read_position("--from", call->from, &following->position);
	following->until_now = call->until != NULL && strcmp(call->until, "now") == 0;
	if (status == RPKV_OK && call->until != NULL && !following->until_now)
		status = read_position("--until", call->until, &following->until);
	return status;
}

/* The contents are one batch, so each line waits until it is known whether another follows. */
static int print_contents(rpkv_cursor *cursor)
{
	json_t *line = NULL;
	rpkv_item item;
	int status;

	while ((status = rpkv_cursor_next(cursor, &item)) == RPKV_OK) {
		if (line != NULL && (status = json_lines_print_change(line, true)) != RPKV_OK)
			return status;
		line = json_lines_of_change(&(rpkv_event){.position = rpkv_cursor_position(cursor),
		                                          .key = item.key,
		                                          .key_len = item.key_len,
		                                          .value = item.value,
		                                          .value_len = item.value_len,
		                                          .expires_at_ms = item.expires_at_ms},
		                            true);
		if (line == NULL)
			return fail_memory();
	}

	const int printed =
		line != NULL ? json_lines_print_change(line, status != RPKV_NOT_FOUND) : RPKV_OK;

	return status == RPKV_NOT_FOUND ? printed : status;
}

static int print_snapshot(struct following *following, rpkv *db)
{
	rpkv_follower *trial = NULL;
	rpkv_cursor *cursor = NULL;
	/* Without history, say so before printing the whole store. */
	int status = rpkv_follow(db, following->prefix, strlen(following->prefix), RPKV_FROM_NOW,
	                         &trial);

	rpkv_follower_close(trial);
	if (status == RPKV_OK)
		status = rpkv_cursor_open(db, following->prefix, strlen(following->prefix),
		                          RPKV_CURSOR_SNAPSHOT, &cursor);
	if (status != RPKV_OK)
		return status;
	following->position = rpkv_cursor_position(cursor);
	following->wants_snapshot = false;
	status = following->position <= following->until
	                 ? print_contents(cursor)
	                 : fail(RPKV_UNSUPPORTED,
	                        "a snapshot shows position %" PRIu64
	                        ", which is past --until; load an "
	                        "older snapshot, and follow --from its position",
	                        following->position);
	rpkv_cursor_close(cursor);
	return status;
}

/* It also ends when the reader of standard output has gone. */
static int await(int fd)
{
	struct pollfd descriptors[] = {{.fd = fd, .events = POLLIN}, {.fd = STDOUT_FILENO}};
	const int status = fd < 0 ? RPKV_IO : program_flush_output();

	if (status != RPKV_OK)
		return status;
	if (poll(descriptors, COUNT_OF(descriptors), -1) > 0 && descriptors[1].revents != 0)
		return fail(RPKV_IO, "cannot write to standard output: its reader has gone");
	return RPKV_OK;
}

/* Changes to other keys move the position too, and only a recent one can be resumed from. */
static int print_position(struct following *following)
{
	const uint64_t position = min_u64(following->position, following->until);

	if (!following->prints_positions || position == following->printed_position)
		return RPKV_OK;
	following->printed_position = position;
	following->printed_at_ns = clock_now_ns();
	return json_lines_print_position(position);
}

/* Only what has left this process counts as printed. */
static int fail_resumably(const struct following *following, int status)
{
	if (fflush(stdout) != 0 || ferror(stdout))
		return status;
	return fail(status, "%s; to go on, give --from %" PRIu64, rpkv_errmsg(),
	            following->position);
}

/* RPKV_AGAIN: it has come to the end of a pool, which it must close before it waits. */
static int pause_at_end(struct following *following, rpkv *db)
{
	const int status = clock_now_ns() - following->printed_at_ns >= NS_PER_S
	                           ? print_position(following)
	                           : RPKV_OK;

	if (status != RPKV_OK)
		return status;
	return following->closings_fd >= 0 ? RPKV_AGAIN : await(rpkv_fd(db));
}

static int print_changes(struct following *following, rpkv *db, rpkv_follower *follower)
{
	int status = RPKV_OK;

	while (status == RPKV_OK &&
	       (following->position = rpkv_follower_position(follower)) < following->until) {
		rpkv_event event;

		status = rpkv_follower_next(follower, 0, &event);
		if ((status == RPKV_OK || status == RPKV_CORRUPT) &&
		    event.position > following->until)
			return RPKV_OK;
		if (status == RPKV_CORRUPT)
			return fail(status,
			            "the change at position %" PRIu64
			            " is damaged; start again with --snapshot",
			            event.position);
		if (status == RPKV_TIMEOUT || status == RPKV_IO)
			return fail_resumably(following, status);
		if (status == RPKV_OK) {
			following->printed_position = event.position;
			status = json_lines_print_change(json_lines_of_change(&event, false),
			                                 event.more);
		} else if (status == RPKV_AGAIN) {
			status = rpkv_follower_position(follower) > following->position
			                 ? RPKV_OK
			                 : pause_at_end(following, db);
		}
	}
	return status;
}

/* Acknowledged appends belong to now, also those that the server has yet to find. */
static int fix_now(struct following *following, rpkv *db)
{
	rpkv_store_stats stats;
	int status = rpkv_sync(db);

	if (status == RPKV_OK)
		status = rpkv_stats(db, &stats, sizeof(stats));
	if (status == RPKV_OK)
		following->until = stats.position;
	following->until_now = false;
	return status;
}

static int follow_store(const struct invocation *call, struct following *following)
{
	rpkv_follower *follower = NULL;
	rpkv *db;
	int status = open_to_read_whole(call->address, &call->store, &db);

	if (status != RPKV_OK)
		return status;
	if (following->wants_snapshot)
		status = print_snapshot(following, db);
	if (status == RPKV_OK && following->until_now)
		status = fix_now(following, db);
	if (status == RPKV_OK)
		status = rpkv_follow(db, following->prefix, strlen(following->prefix),
		                     following->position, &follower);
	if (status == RPKV_OK)
		status = print_changes(following, db, follower);
	if (status == RPKV_OK)
		status = print_position(following);
	rpkv_follower_close(follower);
	rpkv_close(db);
	return status;
}

/* Each try of a waiting writer is a closing too. Opening at once would keep it out for long. */
static int await_writer(int closings_fd)
{
	struct pollfd closings = {.fd = closings_fd, .events = POLLIN};
	const int status = await(closings_fd);
	char notices[4096];

	for (int i = 0;
	     status == RPKV_OK && i < MOST_QUIET_WAITS && poll(&closings, 1, QUIET_MS) > 0; i++)
		while (read(closings_fd, notices, sizeof(notices)) > 0)
			;
	return status;
}

int command_follow(const struct invocation *call)
{
	struct following following = {.prefix = call->argument_count == 1 ? call->arguments[0] : "",
	                              .position = RPKV_FROM_NOW,
	                              .until = WITHOUT_END,
	                              .printed_position = RPKV_FROM_NOW,
	                              .prints_positions = call->positions,
	                              .wants_snapshot = call->snapshot,
	                              .closings_fd = -1};
	struct address address;
	int status = read_options(call, &following);

	if (status == RPKV_OK && !following.until_now &&
	    parse_address(call->address, &address) == RPKV_OK && address.scheme == SCHEME_PATH &&
	    access(call->address, R_OK) == 0 &&
	    ((following.closings_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) < 0 ||
	     inotify_add_watch(following.closings_fd, call->address,
	                       IN_CLOSE_WRITE | IN_ATTRIB | IN_MOVE_SELF) < 0))
		status = fail_errno("cannot watch %s", call->address);
	for (bool has_begun = false; status == RPKV_OK; has_begun = true) {
		status = follow_store(call, &following);
		if (status == RPKV_BUSY && has_begun)
			program_say("waiting: %s", rpkv_errmsg());
		else if (status != RPKV_AGAIN)
			break;
		status = await_writer(following.closings_fd);
	}
	return status;
}
