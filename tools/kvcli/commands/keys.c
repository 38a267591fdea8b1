/* Listing keys. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kv/base/error.h"
#include "kv/base/parse.h"
#include "tools/common/program.h"
#include "tools/kvcli/commands.h"
#include "tools/kvcli/reading.h"
#include "tools/kvcli/walk.h"

struct listing {
	FILE *output;
	uint64_t left_out;
};

static int fail_to_write(const struct listing *listing)
{
	return fail_errno("cannot write to %s",
	                  listing->output == stdout ? "standard output" : "a file in /tmp");
}

static int print_escaped_key(struct walk *walk, const rpkv_item *item)
{
	char text[4 * RPKV_MAX_KEY + 4];
	const struct listing *listing = walk->context;

	escape_bytes(item->key, item->key_len, text, sizeof(text));
	return fprintf(listing->output, "%s\n", text) < 0 ? fail_to_write(listing) : RPKV_OK;
}

static int print_raw_key(struct walk *walk, const rpkv_item *item)
{
	struct listing *listing = walk->context;
	const char *key = item->key_len > 0 ? item->key : "";
	char text[SHOWN_TEXT_BYTES];

	/* The reader would take its parts for other keys. */
	if (memchr(key, '\0', item->key_len) != NULL) {
		listing->left_out++;
		progress_erase(&walk->progress);
		program_say("left out the key '%s': it holds a zero byte",
		            escape_bytes(key, item->key_len, text, sizeof(text)));
		return RPKV_OK;
	}
	if (fwrite(key, 1, item->key_len, listing->output) != item->key_len ||
	    putc('\0', listing->output) == EOF)
		return fail_to_write(listing);
	return RPKV_OK;
}

/*
 * A pool takes one process at a time, so a pipe into further kvcli commands works only if the pool
 * is closed before the pipe fills. NULL if the keys can or must go straight out.
 */
static FILE *open_spool(const char *store)
{
	struct address address;
	struct stat output;

	if (parse_address(store, &address) != RPKV_OK || address.scheme != SCHEME_PATH ||
	    fstat(STDOUT_FILENO, &output) != 0 || !S_ISFIFO(output.st_mode))
		return NULL;
	return tmpfile();
}

static int print_spool(FILE *spool)
{
	char chunk[BUFSIZ];
	size_t length;

	if (fseek(spool, 0, SEEK_SET) != 0)
		return fail_errno("cannot write to a file in /tmp");
	while ((length = fread(chunk, 1, sizeof(chunk), spool)) > 0)
		if (fwrite(chunk, 1, length, stdout) != length)
			return fail_errno("cannot write to standard output");
	return ferror(spool) ? fail_errno("cannot read a file in /tmp") : RPKV_OK;
}

int command_keys(const struct invocation *call)
{
	rpkv *db;
	int status = open_to_read(call->address, &call->store, &db);

	if (status != RPKV_OK)
		return status;

	FILE *spool = open_spool(call->address);
	struct listing listing = {.output = spool != NULL ? spool : stdout};
	struct walk walk = {
		.prefix = call->argument_count == 1 ? call->arguments[0] : "",
		.cursor_flags = RPKV_CURSOR_KEYS_ONLY,
		.visit = call->raw_keys ? print_raw_key : print_escaped_key,
		.context = &listing,
		.progress = progress_start("keys listed"),
	};

	status = walk_run(&walk, db);
	rpkv_close(db);
	if (spool != NULL) {
		if (status == RPKV_OK)
			status = print_spool(spool);
		fclose(spool);
	}
	if (status == RPKV_OK)
		status = walk_verdict(&walk);
	if (status == RPKV_OK && listing.left_out > 0)
		return fail(RPKV_UNSUPPORTED,
		            "the list lacks %" PRIu64
		            " key%s with a zero byte; without -0, every key is listed",
		            listing.left_out, plural(listing.left_out));
	return status;
}
