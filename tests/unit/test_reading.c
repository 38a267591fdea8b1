/* A get whose shard changes while it copies the value. */
#include "kv/log/segment.h"
#include "tests/support/wrap.h"
#include "tests/unit/rig.h"

static struct rig *scene;
static void (*during_copy)(void);
static int copies;

WRAP(int, item_append_record, struct buffer *out, const struct record *header,
     const uint8_t *record, struct destination destination)
{
	copies++;
	if (during_copy != NULL)
		during_copy();
	return REAL(item_append_record)(out, header, record, destination);
}

static void write_another_key_of_the_shard(void)
{
	struct shard *shard =
		table_shard(&scene->store->table, key_of("a", 1, scene->store->seed).hash);

	shard_begin(shard);
	shard_end(shard);
}

static void replace_it_and_reuse_its_place(void)
{
	struct peer writer;

	during_copy = NULL;
	assert_int_equal(peer_open(&writer, scene->store), RPKV_OK);
	assert_int_equal(write_now(&writer, "a", "new"), RPKV_OK);
	peer_close(&writer);
	scene->store->segments[0].base[sizeof(struct record) + 2] ^= 1;
}

static void read_while(struct rig *rig, void (*action)(void), const char *value,
                       int expected_copies)
{
	scene = rig;
	copies = 0;
	assert_int_equal(write_now(&rig->peer, "a", "old"), RPKV_OK);
	during_copy = action;
	assert_int_equal(read_expecting(&rig->peer, "a", value), RPKV_OK);
	assert_int_equal(copies, expected_copies);
}

static void a_value_is_copied_once_however_busy_its_shard_is(void **state)
{
	read_while(*state, write_another_key_of_the_shard, "old", 1);
}

static void one_that_is_overwritten_under_the_copy_is_read_again(void **state)
{
	read_while(*state, replace_it_and_reuse_its_place, "new", 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_value_is_copied_once_however_busy_its_shard_is),
		RIG_TEST(one_that_is_overwritten_under_the_copy_is_read_again),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
