/* The flushes and fences below the simulator: the real media, the shm:// client, and the guard. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kv/log/segment.h"
#include "kv/write/witness.h"
#include "tests/flushes/cache.h"
#include "tests/unit/rig.h"
#include "transport/shm/shm.h"

#define FILE_BYTES (16 * PAGE_BYTES)
#define GUARD 7

static const uint8_t words[64] = {1};

struct scene {
	int fd;
	uint8_t *bytes;
	struct gate *gate;
	struct listener *listener;
	struct link *client;
	struct link *server;
	struct exposure *exposure;
	struct window *window;
};

static void join_by_shm(struct scene *scene)
{
	struct address address = {.scheme = SCHEME_SHM};
	const struct region region = {.base = scene->bytes + PAGE_BYTES,
	                              .length = PAGE_BYTES,
	                              .writable = true,
	                              .fd = scene->fd,
	                              .file_bytes = FILE_BYTES,
	                              .file_offset = PAGE_BYTES,
	                              .guard_value = GUARD};
	const struct secret none = {0};
	struct region_key key;

	snprintf(address.host, sizeof(address.host), "/tmp/rpkv-flushes-%d.sock", getpid());
	scene->bytes[0] = GUARD;
	assert_int_equal(gate_open(&none, &scene->gate), RPKV_OK);
	assert_int_equal(shm_transport.listen(&address, scene->gate, &scene->listener), RPKV_OK);
	assert_int_equal(shm_transport.connect(&address, &none, 0, &scene->client), RPKV_OK);
	assert_int_equal(shm_transport.accept(scene->listener, &scene->server), RPKV_OK);
	assert_int_equal(shm_transport.establish(scene->client), RPKV_AGAIN);
	assert_int_equal(shm_transport.establish(scene->server), RPKV_OK);
	assert_int_equal(shm_transport.establish(scene->client), RPKV_OK);
	assert_int_equal(
		shm_transport.one_sided->expose(scene->listener, &region, &scene->exposure),
		RPKV_OK);
	assert_int_equal(shm_transport.one_sided->grant(scene->server, scene->exposure, &key),
	                 RPKV_OK);
	assert_int_equal(shm_transport.one_sided->attach(scene->client, &key, &scene->window),
	                 RPKV_OK);
}

static int set_scene(void **state)
{
	struct scene *scene = *state = must_have(calloc(1, sizeof(*scene)));

	scene->fd = memfd_create("pool", MFD_CLOEXEC);
	assert_int_equal(ftruncate(scene->fd, FILE_BYTES), 0);
	scene->bytes = mmap(NULL, FILE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, scene->fd, 0);
	assert_ptr_not_equal(scene->bytes, MAP_FAILED);
	join_by_shm(scene);
	cache_reset();
	return 0;
}

static int clear_scene(void **state)
{
	struct scene *scene = *state;

	shm_transport.one_sided->detach(scene->client, scene->window);
	shm_transport.one_sided->revoke(scene->exposure);
	link_close(scene->client);
	link_close(scene->server);
	shm_transport.stop(scene->listener);
	gate_close(scene->gate);
	munmap(scene->bytes, FILE_BYTES);
	close(scene->fd);
	free(scene);
	return 0;
}

static void each_medium_persists_written_and_stored_spans(void **state)
{
	const struct scene *scene = *state;
	const struct span spans[] = {{scene->bytes + 3 * PAGE_BYTES - 8, sizeof(words), false},
	                             {scene->bytes + 9 * PAGE_BYTES + 8, 200, true}};

	for (enum rpkv_medium kind = RPKV_MEDIUM_FILE; kind <= RPKV_MEDIUM_DEVDAX; kind++) {
		struct medium medium = {.kind = kind, .fd = scene->fd, .bytes = FILE_BYTES};
		const struct platform platform = medium_platform(&medium, scene->bytes);

		cache_reset();
		assert_int_equal(platform.write(&medium, spans[0].address, words, sizeof(words)),
		                 0);
		assert_int_equal(platform.persist(&medium, spans, COUNT_OF(spans)), 0);
		for (size_t i = 0; i < COUNT_OF(spans); i++)
			assert_true(cache_made_durable(spans[i].address, spans[i].length));
	}
}

static void write_words(const struct scene *scene)
{
	size_t taken;

	cache_reset();
	assert_int_equal(shm_transport.one_sided->write(scene->client, scene->window, 0, words,
	                                                sizeof(words), &taken),
	                 RPKV_OK);
	assert_true(cache_is_draining());
}

static void nothing_overtakes_a_clients_streaming_stores(void **state)
{
	const struct scene *scene = *state;
	uint64_t ticket;
	size_t sent;

	write_words(scene);
	assert_int_equal(shm_transport.one_sided->flush(scene->client, scene->window, &ticket),
	                 RPKV_OK);
	assert_true(cache_made_durable(scene->window->mapped, sizeof(words)));
	write_words(scene);
	assert_int_equal(shm_transport.one_sided->post(scene->client, &ticket), RPKV_OK);
	assert_false(cache_is_draining());
	write_words(scene);
	assert_int_equal(shm_transport.send(scene->client, words, 8, &sent), RPKV_OK);
	assert_false(cache_is_draining());
	write_words(scene);
	shm_transport.one_sided->rest(scene->window);
	assert_false(cache_is_draining());
}

static void lower_guard(void *scene)
{
	((struct scene *)scene)->bytes[0] = 0;
}

static void a_client_reads_the_guard_behind_a_full_fence(void **state)
{
	struct scene *scene = *state;
	uint64_t ticket;

	write_words(scene);
	cache_at_full_fence(lower_guard, scene);
	assert_int_equal(shm_transport.one_sided->flush(scene->client, scene->window, &ticket),
	                 RPKV_FENCED);
}

/* Its client saw the guard stand, and so calls it durable. */
static void land_a_last_append(void *context)
{
	struct rig *rig = context;
	const struct segment *segment = rig->peer.session.sender.chain->leases[0].segment;
	uint8_t *record = segment->base + segment->tail;
	struct record header;

	assert_int_equal(atomic_load(layout_guard(&rig->layout, segment->number)), 0);
	build_record(record, "last", "append", RECORD_APPEND);
	memcpy(&header, record, sizeof(header));
	record_bind_to_lease(&header, key_of("last", 4, rig->store->seed).hash,
	                     segment->stored.lease_nonce, segment->tail);
	memcpy(record, &header, sizeof(header));
}

static void the_engine_reads_a_lease_behind_a_full_fence(void **state)
{
	struct rig *rig = *state;
	const struct lease_ask ask = {64, LEASE_APPENDS};

	assert_int_equal(frame_at(peer_ask(&rig->peer, FRAME_LEASE, &ask, sizeof(ask))).status,
	                 RPKV_OK);
	cache_at_full_fence(land_a_last_append, rig);
	lease_surrender(&rig->peer.session.sender, true);
	assert_int_equal(read_expecting(&rig->peer, "last", "append"), RPKV_OK);
}

static bool guard_fell_first;

static void look_at_the_guard(void *context)
{
	const struct rig *rig = context;
	const struct segment *segment = witness_find(rig->store, GUARD)->segment;

	guard_fell_first = atomic_load(layout_guard(&rig->layout, segment->number)) == 0;
}

static void a_witness_is_revoked_with_a_full_fence(void **state)
{
	struct rig *rig = *state;
	struct sender *holder = &rig->peer.session.sender;
	const struct witness wanted = {.id = GUARD,
	                               .ring_bytes = KIB,
	                               .holder = holder,
	                               .access = rig->peer.session.host.access};
	struct witness *witness;

	assert_int_equal(witness_add(rig->store, &wanted, &witness), RPKV_OK);
	look_at_the_guard(rig);
	assert_false(guard_fell_first);
	cache_at_full_fence(look_at_the_guard, rig);
	witness_revoke(rig->store, witness, true);
	assert_true(guard_fell_first);
	assert_int_equal(witness_drop(rig->store, witness), RPKV_OK);
}

static bool epoch_came_first;

static void look_at_the_epoch(void *context)
{
	const struct rig *rig = context;

	epoch_came_first = layout_runtime_info(&rig->layout)->epoch != 0 && rig->persists == 0;
}

static void a_new_epoch_is_fenced_before_any_other_change(void **state)
{
	struct rig *rig = *state;

	rig_close(rig);
	rig->persists = 0;
	cache_at_full_fence(look_at_the_epoch, rig);
	assert_int_equal(rig_open(rig), RPKV_OK);
	assert_true(epoch_came_first);
}

#define SCENE_TEST(test) cmocka_unit_test_setup_teardown(test, set_scene, clear_scene)

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCENE_TEST(each_medium_persists_written_and_stored_spans),
		SCENE_TEST(nothing_overtakes_a_clients_streaming_stores),
		SCENE_TEST(a_client_reads_the_guard_behind_a_full_fence),
		RIG_TEST(the_engine_reads_a_lease_behind_a_full_fence),
		RIG_TEST(a_witness_is_revoked_with_a_full_fence),
		RIG_TEST(a_new_epoch_is_fenced_before_any_other_change),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
