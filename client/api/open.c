#include "client/api/open.h"

#include <stdio.h>
#include <stdlib.h>

#include "client/embedded/local.h"
#include "client/remote/remote.h"
#include "kv/base/clock.h"
#include "kv/base/descriptor.h"

int rpkv_create(const char *path, const rpkv_options *options)
{
	rpkv_options chosen;
	int status = handle_read_options(options, &chosen);

	if (status == RPKV_OK)
		status = handle_check_pool_path(path);
	if (status != RPKV_OK)
		return status;
	if (chosen.read_only)
		return fail(RPKV_INVALID,
		            "a pool cannot be created read-only; leave that option out");
	return pool_create(path, handle_create_options(&chosen));
}

/* Traffic would then go in clear that its user takes for encrypted. */
static bool mixes_tls_with_clear(const rpkv_options *options, const struct address_list *list)
{
	size_t secured = 0;

	for (size_t i = 0; i < list->count; i++)
		secured += list->addresses[i].scheme == SCHEME_TLS;
	return secured < list->count &&
	       (secured > 0 || options->tls_ca_file != NULL || options->tls_cert_file != NULL ||
	        options->tls_key_file != NULL);
}

static int start(rpkv *db, const char *text, const rpkv_options *options,
                 const struct store_options *rescue)
{
	struct address_list list;
	int status = handle_read_options(options, &db->options);

	if (status == RPKV_OK)
		status = parse_address_list(text, &list);
	if (status != RPKV_OK)
		return status;

	if (db->options.read_only && (db->options.create || db->options.writer_name != NULL))
		return fail(RPKV_INVALID, "a read-only handle can neither create a pool nor take a "
		                          "writer's name; leave one of the options out");
	if (mixes_tls_with_clear(&db->options, &list))
		return fail(RPKV_UNSUPPORTED,
		            "with TLS or its options, each address must begin with tls://");
	if (db->options.writer_name != NULL)
		snprintf(db->writer_name, sizeof(db->writer_name), "%s", db->options.writer_name);

	/* One place more than the depth, for a blocking call. */
	db->ring_mask = ((uint64_t)2 << (63 - __builtin_clzll(db->options.queue_depth))) - 1;
	db->ops = calloc(db->ring_mask + 1, sizeof(*db->ops));
	/* So that op_request has memory to point into, even for the first, frameless operation. */
	if (db->ops == NULL || buffer_reserve(&db->requests, 0) == NULL)
		return fail_memory();
	return list.addresses[0].scheme == SCHEME_PATH ? local_open(db, text, rescue)
	                                               : remote_open(db, &list);
}

int rpkv_open(const char *address, const rpkv_options *options, rpkv **db)
{
	return handle_open(address, options, NULL, db);
}

int handle_open(const char *address, const rpkv_options *options,
                const struct store_options *rescue, rpkv **db)
{
	if (address == NULL || db == NULL)
		return fail(RPKV_INVALID, "rpkv_open needs an address, and a place for the handle");
	*db = NULL;

	rpkv *opened = calloc(1, sizeof(*opened));

	if (opened == NULL)
		return fail_memory();
	opened->generation = fork_generation;
	opened->change_fd = opened->epoll_fd = opened->timer_fd = -1;
	opened->timer_ns = NEVER;

	const int status = start(opened, address, options, rescue);

	if (status != RPKV_OK) {
		/* Closing may set errors of its own. */
		char cause[ERROR_TEXT_BYTES];

		snprintf(cause, sizeof(cause), "%s", rpkv_errmsg());
		rpkv_close(opened);
		return fail(status, "%s", cause);
	}
	/* These are the caller's memory. */
	opened->options.auth_file = opened->options.writer_name = NULL;
	opened->options.tls_ca_file = opened->options.tls_cert_file = opened->options.tls_key_file =
		NULL;
	*db = opened;
	return RPKV_OK;
}

void rpkv_close(rpkv *db)
{
	if (db == NULL)
		return;
	if (db->backend != NULL)
		db->backend->close(db);
	if (!is_inherited(db->generation)) {
		descriptor_close(db->change_fd);
		descriptor_close(db->timer_fd);
		descriptor_close(db->epoll_fd);
	}
	buffer_free(&db->requests);
	buffer_free(&db->registered);
	buffer_free(&db->announcement);
	free(db->ops);
	free(db);
}
