/* What rdma:// makes of librpma, with the libraries below it made to act like other hardware. */
#include "tests/transport/fixture.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <semaphore.h>
#include <time.h>

#include "tests/support/wrap.h"
#include "transport/rdma/link.h"

static bool driver_lacks_extended_queue_pairs;

/* librpma's own call comes here, since the program's symbols go before the libraries'. */
__attribute__((visibility("default"))) int
rdma_create_qp_ex(struct rdma_cm_id *id, struct ibv_qp_init_attr_ex *qp_init_attr)
{
	void *symbol = dlsym(RTLD_NEXT, "rdma_create_qp_ex");
	__typeof__(rdma_create_qp_ex) *real = NULL;

	if (driver_lacks_extended_queue_pairs) {
		errno = EOPNOTSUPP;
		return -1;
	}
	memcpy(&real, &symbol, sizeof(symbol));
	return real(id, qp_init_attr);
}

static void driver_without_extended_queue_pairs_is_refused_for_good(void **state)
{
	struct fixture *f = *state;
	struct address address = listen_address;
	struct listener *listener = NULL;

	address.port = 0;
	driver_lacks_extended_queue_pairs = true;
	assert_error(transport->listen(&address, f->gate, &listener), RPKV_UNSUPPORTED, "ofi://");
	assert_error(connect_to(f, &f->listener->address), RPKV_UNSUPPORTED, "queue pair");
}

static struct {
	const void *stalled_base;
	sem_t entered;
	sem_t released;
	bool gave_up;
	bool refuses_persistence; /* as a device with a native flush does, outside PMem */
	int last_usage;
} registering;

static bool await(sem_t *semaphore)
{
	const struct timespec deadline = {.tv_sec = time(NULL) + (time_t)(PATIENCE_NS / NS_PER_S)};

	return sem_timedwait(semaphore, &deadline) == 0;
}

WRAP(int, rpma_mr_reg, struct rpma_peer *peer, void *base, size_t length, int usage,
     struct rpma_mr_local **registration)
{
	if (base == registering.stalled_base) {
		sem_post(&registering.entered);
		registering.gave_up = !await(&registering.released);
	}
	if (usage & RPMA_MR_USAGE_WRITE_DST)
		registering.last_usage = usage;
	/* The kernel answers a range that wraps with the same EINVAL. */
	if (registering.refuses_persistence && usage & RPMA_MR_USAGE_FLUSH_TYPE_PERSISTENT)
		length = SIZE_MAX;
	return REAL(rpma_mr_reg)(peer, base, length, usage, registration);
}

static void *expose_in_thread(void *fixture)
{
	struct fixture *f = fixture;

	expose(f, false, &f->exposure);
	return NULL;
}

static void slow_registration_holds_up_nobody(void **state)
{
	struct fixture *f = *state;
	const struct region small = {
		.base = pattern, .length = 4 * KIB, .writable = true, .fd = -1};
	struct exposure *exposure = NULL;
	pthread_t thread;

	sem_init(&registering.entered, 0, 0);
	sem_init(&registering.released, 0, 0);
	registering.stalled_base = f->region;
	assert_int_equal(pthread_create(&thread, NULL, expose_in_thread, f), 0);
	assert_true(await(&registering.entered));
	/* This closes two links, and connects and accepts anew. */
	assert_ok(join(f, &f->secret, RPKV_OK));
	assert_ok(one_sided->expose(f->listener, &small, &exposure));
	one_sided->revoke(exposure);
	sem_post(&registering.released);
	assert_int_equal(pthread_join(thread, NULL), 0);
	assert_false(registering.gave_up);
	assert_non_null(f->exposure);
}

static struct {
	size_t offset;
	size_t length;
	int kind; /* the flush's type, or the advice */
} last_call;

WRAP(int, rpma_flush, struct rpma_conn *connection, struct rpma_mr_remote *remote, size_t offset,
     size_t length, enum rpma_flush_type type, int flags, const void *context)
{
	last_call = (__typeof__(last_call)){offset, length, (int)type};
	return REAL(rpma_flush)(connection, remote, offset, length, type, flags, context);
}

/* Release 1.0 finds a key malformed if its first byte is no length that fits. */
static bool suits_release_1_0(const struct fixture *f)
{
	struct region_key key;

	assert_ok(one_sided->grant(f->server, f->exposure, &key));
	return key.bytes[0] < sizeof(key.bytes);
}

static void expect_whole_flush(const struct fixture *f, bool persistent)
{
	write_all(f, 4096, pattern, 60000);
	assert_ok(flush(f));
	assert_memory_equal(f->region + 4096, pattern, 60000);
	assert_int_equal(last_call.offset, 4096);
	assert_int_equal(last_call.length, 60000);
	assert_int_equal(last_call.kind,
	                 persistent ? RPMA_FLUSH_TYPE_PERSISTENT : RPMA_FLUSH_TYPE_VISIBILITY);
	assert_int_equal(suits_release_1_0(f), persistent);
}

static void flush_is_of_the_type_that_the_device_granted(void **state)
{
	struct fixture *f = *state;

	open_window(f, true);
	expect_whole_flush(f, (registering.last_usage & RPMA_MR_USAGE_FLUSH_TYPE_PERSISTENT) != 0);
}

static void only_volatile_memory_may_do_with_a_visibility_flush(void **state)
{
	struct fixture *f = *state;
	const struct region dax = {.base = f->region,
	                           .length = REGION_BYTES,
	                           .writable = true,
	                           .persistent = true,
	                           .fd = -1};
	struct exposure *refused = NULL;

	registering.refuses_persistence = true;
	open_window(f, true);
	expect_whole_flush(f, false);
	assert_error(one_sided->expose(f->listener, &dax, &refused), RPKV_UNSUPPORTED,
	             "persistent flush");
}

WRAP(int, rpma_mr_advise, struct rpma_mr_local *registration, size_t offset, size_t length,
     int advice, uint32_t flags)
{
	last_call = (__typeof__(last_call)){offset, length, advice};
	return REAL(rpma_mr_advise)(registration, offset, length, advice, flags);
}

/* Soft-RoCE refuses the advice, which must not cost the exposure. */
static void only_fsdax_is_prefetched(void **state)
{
	struct fixture *f = *state;
	struct region region = {.base = f->region, .length = REGION_BYTES, .fd = f->region_fd};

	last_call.length = 0;
	assert_ok(one_sided->expose(f->listener, &region, &f->exposure));
	assert_int_equal(last_call.length, 0);
	one_sided->revoke(f->exposure);
	f->exposure = NULL;
	region.persistent = true;
	assert_ok(one_sided->expose(f->listener, &region, &f->exposure));
	assert_int_equal(last_call.length, REGION_BYTES);
	assert_int_equal(last_call.kind, IBV_ADVISE_MR_ADVICE_PREFETCH);
}

static int restore_libraries(void **state)
{
	driver_lacks_extended_queue_pairs = false;
	registering.stalled_base = NULL;
	registering.refuses_persistence = false;
	return tear_down(state);
}

#define ALTERED(test) cmocka_unit_test_setup_teardown(test, set_up, restore_libraries)

int run_librpma_cases(void)
{
	const struct CMUnitTest librpma_cases[] = {
		ALTERED(driver_without_extended_queue_pairs_is_refused_for_good),
		ALTERED(slow_registration_holds_up_nobody),
		ALTERED(flush_is_of_the_type_that_the_device_granted),
		ALTERED(only_volatile_memory_may_do_with_a_visibility_flush),
		ALTERED(only_fsdax_is_prefetched),
	};

	return cmocka_run_group_tests(librpma_cases, NULL, NULL);
}
