/* Listing keys. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kv/base/error.h"
#include "kv/base/parse.h"
#include "tools/common/program.h"
#include "tools/kvcli/commands.h"
#include "tools/kvcli/walk.h"

static int print_key(struct walk *walk, const rpkv_item *item)
{
	char text[4 * RPKV_MAX_KEY + 4];
	FILE *output = walk->context;

	if (fprintf(output, "%s\n", escape_bytes(item->key, item->key_len, text, sizeof(text))) < 0)
		return fail_errno("cannot write to %s",
		                  output == stdout ? "standard output" : "a file in /tmp");
	return RPKV_OK;
}

/*
 * A pool takes one process at a time, so `kvcli keys | xargs -n 1 kvcli del` works only if the pool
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
	int status = rpkv_open(call->address, &call->store, &db);

	if (status != RPKV_OK)
		return status;

	FILE *spool = open_spool(call->address);
	struct walk walk = {
		.prefix = call->argument_count == 1 ? call->arguments[0] : "",
		.cursor_flags = RPKV_CURSOR_KEYS_ONLY,
		.visit = print_key,
		.context = spool != NULL ? spool : stdout,
		.progress = progress_start("keys listed"),
	};

	status = walk_run(&walk, db);
	rpkv_close(db);
	if (spool != NULL) {
		if (status == RPKV_OK)
			status = print_spool(spool);
		fclose(spool);
	}
	return status == RPKV_OK ? walk_verdict(&walk) : status;
}
