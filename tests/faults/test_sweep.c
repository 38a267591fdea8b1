/* The nth call of a kind fails, for each n, once or from then on. */
#include <glob.h>
#include <stdio.h>
#include <unistd.h>

#include "kv/base/bytes.h"
#include "tests/faults/checks.h"
#include "tests/faults/history.h"
#include "tests/faults/host.h"
#include "tests/faults/inject.h"
#include "tests/support/need_tmpfs.h"

/* A run takes milliseconds; this only ends one that hangs. */
#define HANG_SECONDS 60
/* Sweeps that differ little from another, and run only when a pattern asks for them. */
#define VARIANTS 7

enum path {
	EMBEDDED,
	OVER_TCP,
	OVER_SHM
};

struct sweep {
	const char *name;
	void (*script)(const struct sweep *sweep);
	enum fault_kind kind;
	enum path path;
	bool on_disk;
	enum rpkv_method method;
};

static struct scratch scratch;
static char made_path[sizeof(scratch.pool)];
static struct host host;
static struct history history;
static struct fault fault;

/* NULL if a fault prevented it. */
static rpkv *open_store(const struct sweep *sweep)
{
	rpkv_options options = RPKV_OPTIONS_INIT;
	const char *address = scratch.pool;
	rpkv *db = NULL;

	if (sweep->path != EMBEDDED) {
		if (!history_accepts(host_start(&host, scratch.pool,
		                                sweep->path == OVER_TCP ? ANY_TCP_PORT
		                                                        : scratch.shm_address)))
			return NULL;
		address = rpkv_server_address(host.server, 0);
	}
	options.method = sweep->method;
	options.writer_name = "sweep";
	if (history_accepts(rpkv_open(address, &options, &db)))
		return db;
	host_stop(&host);
	return NULL;
}

static void close_store(rpkv *db)
{
	rpkv_close(db);
	host_stop(&host);
}

static void use(const struct sweep *sweep)
{
	rpkv *db = open_store(sweep);

	if (db != NULL)
		history_play(&history, db);
	close_store(db);
}

/* A pool that was not promised may be there all the same, but only whole, and with no draft. */
static void check_made_pool(bool promised, bool is_copy)
{
	char pattern[sizeof(made_path) + 2];
	glob_t drafts;
	rpkv *db = NULL;

	inject_end();
	snprintf(pattern, sizeof(pattern), "%s.*", made_path);
	assert_int_equal(glob(pattern, 0, NULL, &drafts), GLOB_NOMATCH);
	if (!promised && access(made_path, F_OK) != 0)
		return;
	expect_ok(rpkv_open(made_path, NULL, &db));
	if (is_copy)
		history_verify(&history, db);
	expect_ok(rpkv_check(db, NULL, NULL));
	rpkv_close(db);
	assert_int_equal(unlink(made_path), 0);
}

static void create(const struct sweep *sweep)
{
	rpkv_options options = RPKV_OPTIONS_INIT;

	(void)sweep;
	options.pool_size = RPKV_MIN_POOL_SIZE;
	check_made_pool(history_accepts(rpkv_create(made_path, &options)), false);
}

static void check_copy(int status)
{
	const bool lost_snapshot = status == RPKV_BUSY && inject_has_struck();

	check_made_pool(!lost_snapshot && history_accepts(status), true);
}

/* Only the copy meets faults, since `use` has tried those of opening. */
static void copy(const struct sweep *sweep)
{
	inject_end();

	rpkv *db = open_store(sweep);

	inject_begin(fault);
	check_copy(rpkv_copy(db, made_path, NULL, NULL, NULL));
	close_store(db);
}

static void salvage(const struct sweep *sweep)
{
	(void)sweep;
	check_copy(rpkv_salvage(scratch.pool, made_path, NULL, NULL, NULL));
}

static void reopen_and_reset(void)
{
	rpkv *db = NULL;

	expect_ok(rpkv_open(scratch.pool, NULL, &db));
	if (history.run > 0)
		history_verify(&history, db);
	history_reset(&history, db);
	rpkv_close(db);
}

/* Returns whether the fault was reached. */
static bool run_once(const struct sweep *sweep)
{
	const struct holdings before = holdings_now();

	alarm(HANG_SECONDS);
	inject_begin(fault);
	sweep->script(sweep);
	inject_end();
	reopen_and_reset();

	const struct holdings after = holdings_now();

	assert_int_equal(after.blocks, before.blocks);
	assert_int_equal(after.mapped_bytes, before.mapped_bytes);
	assert_int_equal(after.descriptors, before.descriptors);
	return inject_has_struck();
}

static void run_sweep(void **state)
{
	const struct sweep *sweep = *state;
	unsigned struck = 0;
	rpkv *db = NULL;

	inject_disk(sweep->on_disk);
	need_tmpfs(&scratch);
	snprintf(made_path, sizeof(made_path), "%s/made", scratch.folder);
	history.run = 0;
	reopen_and_reset();
	for (int lasting = 0; lasting <= 1; lasting++)
		for (fault = (struct fault){sweep->kind, 1, lasting}; run_once(sweep); fault.nth++)
			struck++;
	fault.kind = FAULT_NONE;
	expect_ok(rpkv_open(scratch.pool, NULL, &db));
	expect_ok(rpkv_check(db, NULL, NULL));
	rpkv_close(db);
	assert_true(struck > 0);
	print_message("# %u runs met a fault\n", struck);
}

static int clean_up(void **state)
{
	(void)state;
	inject_end();
	if (fault.kind != FAULT_NONE)
		print_message("# call %u failed %s\n", fault.nth,
		              fault.lasting ? "and all after it" : "alone");
	fault.kind = FAULT_NONE;
	host_stop(&host);
	scratch_remove(&scratch);
	return 0;
}

/* An argument chooses sweeps by a pattern with * and ?. */
int main(int argc, char **argv)
{
	static struct sweep sweeps[] = {
		{"allocations_embedded", use, FAULT_ALLOCATION, EMBEDDED, false, RPKV_METHOD_AUTO},
		{"allocations_over_tcp", use, FAULT_ALLOCATION, OVER_TCP, true, RPKV_METHOD_AUTO},
		{"allocations_over_shm", use, FAULT_ALLOCATION, OVER_SHM, false, RPKV_METHOD_AUTO},
		{"allocations_in_create", create, FAULT_ALLOCATION, EMBEDDED, true,
	         RPKV_METHOD_AUTO},
		{"allocations_in_copy", copy, FAULT_ALLOCATION, OVER_TCP, false, RPKV_METHOD_AUTO},
		{"syncs_embedded", use, FAULT_SYNC, EMBEDDED, true, RPKV_METHOD_AUTO},
		{"syncs_over_tcp", use, FAULT_SYNC, OVER_TCP, true, RPKV_METHOD_AUTO},
		{"syncs_in_create", create, FAULT_SYNC, EMBEDDED, true, RPKV_METHOD_AUTO},
		{"syncs_in_copy", copy, FAULT_SYNC, EMBEDDED, true, RPKV_METHOD_AUTO},
		{"registrations", use, FAULT_REGISTRATION, OVER_SHM, false, RPKV_METHOD_AUTO},
		{"registrations_by_apm", use, FAULT_REGISTRATION, OVER_SHM, false, RPKV_METHOD_APM},
		{"sends_over_tcp", use, FAULT_SEND, OVER_TCP, true, RPKV_METHOD_AUTO},
		{"sends_over_shm", use, FAULT_SEND, OVER_SHM, false, RPKV_METHOD_AUTO},
		/* The last VARIANTS of them. */
		{"allocations_embedded_on_disk", use, FAULT_ALLOCATION, EMBEDDED, true,
	         RPKV_METHOD_AUTO},
		{"allocations_by_apm", use, FAULT_ALLOCATION, OVER_SHM, false, RPKV_METHOD_APM},
		{"allocations_in_salvage", salvage, FAULT_ALLOCATION, EMBEDDED, false,
	         RPKV_METHOD_AUTO},
		{"syncs_over_shm", use, FAULT_SYNC, OVER_SHM, true, RPKV_METHOD_AUTO},
		{"registrations_by_gpspm", use, FAULT_REGISTRATION, OVER_SHM, false,
	         RPKV_METHOD_GPSPM},
		{"sends_by_apm", use, FAULT_SEND, OVER_SHM, false, RPKV_METHOD_APM},
		{"sends_in_copy", copy, FAULT_SEND, OVER_TCP, false, RPKV_METHOD_AUTO},
	};
	struct CMUnitTest tests[COUNT_OF(sweeps)];

	for (size_t i = 0; i < COUNT_OF(sweeps); i++)
		tests[i] =
			(struct CMUnitTest){sweeps[i].name, run_sweep, NULL, clean_up, &sweeps[i]};
	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return _cmocka_run_group_tests("sweeps", tests, COUNT_OF(tests) - (argc > 1 ? 0 : VARIANTS),
	                               NULL, NULL);
}
