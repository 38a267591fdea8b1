/* Several connections that one thread drives, each with its share of the depth. */
#include <stdlib.h>
#include <sys/queue.h>

#include "kv/base/clock.h"
#include "kv/base/error.h"
#include "kv/base/wait.h"
#include "tools/kvbench/driver.h"
#include "tools/kvbench/measure/measurements.h"

struct branch {
	void *handle;
	uint32_t in_flight;
};

/* A submission under way. */
struct slip {
	struct fan *fan;
	struct branch *branch;
	rpkv_callback *callback;
	void *context;
	SLIST_ENTRY(slip) entry;
};

struct fan {
	const struct driver *driver;
	bool sleeps;
	bool finished_any;
	uint32_t count;
	uint32_t turn;
	uint32_t branch_depth;
	struct branch *branches;
	struct pollfd *descriptors;
	SLIST_HEAD(, slip) idle;
	struct slip slips[];
};

static void close_fan(void *handle)
{
	struct fan *fan = handle;

	for (uint32_t i = 0; i < fan->count; i++)
		fan->driver->close(fan->branches[i].handle);
	free(fan->branches);
	free(fan->descriptors);
	free(fan);
}

static int open_branches(struct fan *fan, const struct store_settings *settings, bool create)
{
	struct store_settings each = *settings;

	each.depth = fan->branch_depth;
	for (; fan->count < settings->connections; fan->count++) {
		void **handle = &fan->branches[fan->count].handle;
		const int status = fan->driver->open(&each, create, handle);

		if (status != RPKV_OK)
			return status;
		if (fan->sleeps)
			fan->descriptors[fan->count] =
				(struct pollfd){fan->driver->descriptor(*handle), POLLIN, 0};
	}
	return RPKV_OK;
}

static int open_fan(const struct store_settings *settings, bool create, void **handle)
{
	const struct driver *driver = driver_for(settings->address);

	if (driver->look == NULL)
		return fail(RPKV_INVALID, "this store has no connections; leave out --connections");

	struct fan *fan = calloc(1, sizeof(*fan) + settings->depth * sizeof(struct slip));

	if (fan == NULL)
		return fail_memory();
	fan->driver = driver;
	fan->sleeps = settings->options.wait == RPKV_WAIT_SLEEP;
	fan->branch_depth = settings->depth / settings->connections;
	fan->branches = calloc(settings->connections, sizeof(*fan->branches));
	fan->descriptors = calloc(settings->connections, sizeof(*fan->descriptors));
	for (uint32_t i = 0; i < settings->depth; i++) {
		fan->slips[i] = (struct slip){.fan = fan};
		SLIST_INSERT_HEAD(&fan->idle, &fan->slips[i], entry);
	}

	const int status = fan->branches == NULL || fan->descriptors == NULL
	                           ? fail_memory()
	                           : open_branches(fan, settings, create);

	if (status == RPKV_OK)
		*handle = fan;
	else
		close_fan(fan);
	return status;
}

static int describe(void *handle, struct store_description *description)
{
	const struct fan *fan = handle;

	return fan->driver->describe(fan->branches[0].handle, description);
}

static int register_values(void *handle, void *memory, size_t length)
{
	const struct fan *fan = handle;
	int status = RPKV_OK;

	if (fan->driver->register_values == NULL)
		return RPKV_OK;
	for (uint32_t i = 0; i < fan->count && status == RPKV_OK; i++)
		status = fan->driver->register_values(fan->branches[i].handle, memory, length);
	return status;
}

static int read_first(void *handle, const void *key, size_t key_len, const void **value,
                      size_t *value_len)
{
	const struct fan *fan = handle;

	return fan->driver->read(fan->branches[0].handle, key, key_len, value, value_len);
}

static int write_first(void *handle, const void *key, size_t key_len, const void *value,
                       size_t value_len)
{
	const struct fan *fan = handle;

	return fan->driver->write(fan->branches[0].handle, key, key_len, value, value_len);
}

static int scan_first(void *handle, const void *key, size_t key_len, uint64_t count)
{
	const struct fan *fan = handle;

	return fan->driver->scan != NULL
	               ? fan->driver->scan(fan->branches[0].handle, key, key_len, count)
	               : fail_no_order();
}

static struct slip *take_slip(struct fan *fan, rpkv_callback *callback, void *context)
{
	struct slip *slip = SLIST_FIRST(&fan->idle);

	if (slip == NULL)
		return NULL;
	while (fan->branches[fan->turn].in_flight == fan->branch_depth)
		fan->turn = (fan->turn + 1) % fan->count;
	SLIST_REMOVE_HEAD(&fan->idle, entry);
	*slip = (struct slip){fan, &fan->branches[fan->turn], callback, context, {NULL}};
	slip->branch->in_flight++;
	return slip;
}

static void return_slip(struct slip *slip)
{
	slip->branch->in_flight--;
	SLIST_INSERT_HEAD(&slip->fan->idle, slip, entry);
}

static void pass_on(void *context, const rpkv_result *result)
{
	struct slip *slip = context;

	slip->fan->finished_any = true;
	return_slip(slip);
	slip->callback(slip->context, result);
}

/* A sleeping fan must look at the branch once more, since only that sends what is queued. */
static int note_submission(struct slip *slip, int status)
{
	if (status == RPKV_OK)
		slip->fan->descriptors[slip->branch - slip->fan->branches].revents = POLLOUT;
	else
		return_slip(slip);
	return status;
}

static int submit_read(void *handle, const void *key, size_t key_len, rpkv_callback *callback,
                       void *context)
{
	struct fan *fan = handle;
	struct slip *slip = take_slip(fan, callback, context);

	if (slip == NULL)
		return RPKV_AGAIN;
	return note_submission(
		slip, fan->driver->submit_read(slip->branch->handle, key, key_len, pass_on, slip));
}

static int submit_write(void *handle, const void *key, size_t key_len, const void *value,
                        size_t value_len, rpkv_callback *callback, void *context)
{
	struct fan *fan = handle;
	struct slip *slip = take_slip(fan, callback, context);

	if (slip == NULL)
		return RPKV_AGAIN;
	return note_submission(slip, fan->driver->submit_write(slip->branch->handle, key, key_len,
	                                                       value, value_len, pass_on, slip));
}

static int look(void *handle)
{
	struct fan *fan = handle;

	for (uint32_t i = 0; i < fan->count; i++) {
		const bool due = fan->sleeps ? fan->descriptors[i].revents != 0
		                             : fan->branches[i].in_flight > 0;
		const int status = due ? fan->driver->look(fan->branches[i].handle) : RPKV_OK;

		if (status != RPKV_OK)
			return status;
		fan->descriptors[i].revents = 0;
	}
	return RPKV_OK;
}

static int poll_fan(void *handle)
{
	struct fan *fan = handle;
	int status;

	fan->finished_any = false;
	while ((status = look(fan)) == RPKV_OK && !fan->finished_any)
		if (fan->sleeps)
			wait_for_descriptors(fan->descriptors, fan->count, NEVER);
	return status;
}

/* One connection's sync covers the appends of all. */
static int finish(void *handle)
{
	const struct fan *fan = handle;

	return fan->driver->finish(fan->branches[0].handle);
}

static void count_paths(void *handle, rpkv_handle_counters *counts)
{
	const struct fan *fan = handle;

	*counts = (rpkv_handle_counters){0};
	for (uint32_t i = 0; i < fan->count; i++) {
		rpkv_handle_counters each;

		fan->driver->count_paths(fan->branches[i].handle, &each);
		paths_merge(counts, &each);
	}
}

const struct driver driver_fan = {
	.open = open_fan,
	.close = close_fan,
	.describe = describe,
	.register_values = register_values,
	.read = read_first,
	.write = write_first,
	.scan = scan_first,
	.submit_read = submit_read,
	.submit_write = submit_write,
	.poll = poll_fan,
	.look = look,
	.finish = finish,
	.count_paths = count_paths,
};
