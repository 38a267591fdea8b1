/* Eight clients count by conditional puts and move money by batches, while copies are taken. */
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "tests/client/copies.h"
#include "tests/client/workers.h"

enum {
	CLIENTS = 8,
	LEAST_ROUNDS = 10,
	ACCOUNTS = 16,
	OPENING_BALANCE = 1000,
	COPIES = 3,
	MOST_TRIES = 100000,
};

static atomic_bool copying;
static _Atomic int64_t increments;

static int64_t amount_in(const rpkv_item *item)
{
	int64_t amount = INT32_MIN;
	if (item->status == RPKV_OK && item->value_len == sizeof(amount))
		memcpy(&amount, item->value, sizeof(amount));
	return amount;
}

/* Adds to one or two keys at once, and starts again whenever another client came between. */
static int add(rpkv *db, const struct key *keys, const int64_t *additions, size_t count)
{
	int status = RPKV_CONFLICT;
	for (int tries = 0; tries < MOST_TRIES && status == RPKV_CONFLICT; tries++) {
		rpkv_item items[2];
		rpkv_change changes[2];
		int64_t amounts[2];
		for (size_t i = 0; i < count; i++)
			items[i] = (rpkv_item){.key = keys[i].text, .key_len = keys[i].length};
		status = rpkv_read(db, items, count);
		if (status != RPKV_OK)
			return status;
		for (size_t i = 0; i < count; i++) {
			amounts[i] = amount_in(&items[i]) + additions[i];
			changes[i] = only_if(put_change(keys[i].text, ""), RPKV_IF_VERSION,
			                     items[i].version);
			changes[i].value = &amounts[i];
			changes[i].value_len = sizeof(amounts[i]);
		}
		status = rpkv_write(db, changes, count, NULL);
	}
	return status;
}

static int count_and_transfer(rpkv *db, uint64_t *random)
{
	const struct key counter = numbered_key("counter", 0);
	int status = add(db, &counter, &(int64_t){1}, 1);
	if (status != RPKV_OK)
		return status;
	increments++;
	size_t from = seeded_next(random) % ACCOUNTS;
	size_t to = (from + 1 + seeded_next(random) % (ACCOUNTS - 1)) % ACCOUNTS;
	int64_t amount = 1 + (int64_t)(seeded_next(random) % 100);
	const struct key accounts[] = {numbered_key("account", from), numbered_key("account", to)};
	return add(db, accounts, (int64_t[]){-amount, amount}, 2);
}

static int trade_while_copying(rpkv *db, size_t seed)
{
	uint64_t random = seed;
	int status = RPKV_OK;
	for (int round = 0; status == RPKV_OK && (round < LEAST_ROUNDS || copying); round++) {
		status = count_and_transfer(db, &random);
		/* Leaves the copy some processor time on a small machine. */
		usleep(1000);
	}
	return status;
}

/* -1 if the read fails. */
static int64_t total_money(rpkv *db)
{
	struct key keys[ACCOUNTS];
	rpkv_item items[ACCOUNTS];
	for (size_t i = 0; i < ACCOUNTS; i++) {
		keys[i] = numbered_key("account", i);
		items[i] = (rpkv_item){.key = keys[i].text, .key_len = keys[i].length};
	}
	if (rpkv_read(db, items, ACCOUNTS) != RPKV_OK)
		return -1;
	int64_t total = 0;
	for (size_t i = 0; i < ACCOUNTS; i++)
		total += amount_in(&items[i]);
	return total;
}

static void put_amount(rpkv *db, struct key key, int64_t amount)
{
	assert_ok(rpkv_put(db, key.text, key.length, &amount, sizeof(amount)));
}

static void count_is_exact_and_every_copy_balances(void **state)
{
	rpkv *db = *state, *copies[COPIES] = {NULL};
	put_amount(db, numbered_key("counter", 0), 0);
	for (size_t i = 0; i < ACCOUNTS; i++)
		put_amount(db, numbered_key("account", i), OPENING_BALANCE);

	/* Nothing is asserted while the clients run, since a failure would leave them running. */
	int64_t counted_before[COPIES], live_totals[COPIES];
	int statuses[COPIES];
	copying = true;
	start_workers(CLIENTS, 1, trade_while_copying);
	for (int tries = 0; tries < 6000 && increments < CLIENTS; tries++)
		usleep(5000);
	for (size_t i = 0; i < COPIES; i++) {
		counted_before[i] = increments;
		statuses[i] = open_copy(db, NULL, NULL, &copies[i]);
		live_totals[i] = total_money(db);
	}
	copying = false;
	join_workers();

	rpkv_item counter = item_of(db, "counter/0");
	assert_int_equal(amount_in(&counter), increments);
	assert_int_equal(total_money(db), ACCOUNTS * OPENING_BALANCE);
	for (size_t i = 0; i < COPIES; i++) {
		assert_ok(statuses[i]);
		assert_int_equal(live_totals[i], ACCOUNTS * OPENING_BALANCE);
		assert_int_equal(total_money(copies[i]), ACCOUNTS * OPENING_BALANCE);
		counter = item_of(copies[i], "counter/0");
		assert_in_range(amount_in(&counter), counted_before[i], increments);
		rpkv_close(copies[i]);
	}
	print_message("# %lld increments and as many transfers\n", (long long)increments);
}

static const struct CMUnitTest tests[] = {
	CLIENT_TEST(count_is_exact_and_every_copy_balances),
};

const struct test_table bank_tests = {"bank", tests, COUNT_OF(tests)};
