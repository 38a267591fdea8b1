/* LCS: the longest common subsequence of two values. */
#include <stdlib.h>

#include "server/redis/commands/handlers.h"

/* The work is the product of the lengths. So no subsequence is longer than LONGEST_COMMON. */
#define LONGEST_COMMON 2048
#define MOST_CELLS ((uint64_t)LONGEST_COMMON * LONGEST_COMMON)

struct comparison {
	const struct held_key *a, *b;
	uint16_t *lengths; /* for each pair of prefixes */
	bool wants_length, wants_ranges, wants_range_lengths;
	int64_t shortest_range;
};

static uint16_t *cell(const struct comparison *comparison, size_t a_length, size_t b_length)
{
	return &comparison->lengths[a_length * (comparison->b->length + 1) + b_length];
}

static bool end_alike(const struct comparison *comparison, size_t a_length, size_t b_length)
{
	return a_length > 0 && b_length > 0 &&
	       comparison->a->value[a_length - 1] == comparison->b->value[b_length - 1];
}

static void fill_in(const struct comparison *comparison)
{
	for (size_t i = 1; i <= comparison->a->length; i++)
		for (size_t j = 1; j <= comparison->b->length; j++)
			*cell(comparison, i, j) =
				(uint16_t)(end_alike(comparison, i, j)
			                           ? *cell(comparison, i - 1, j - 1) + 1U
			                           : max_u64(*cell(comparison, i - 1, j),
			                                     *cell(comparison, i, j - 1)));
}

static void reply_range(struct reply *reply, size_t start, size_t length)
{
	resp_array(reply, 2);
	resp_integer(reply, (int64_t)start);
	resp_integer(reply, (int64_t)(start + length - 1));
}

/* From the end. It gathers the subsequence, and replies with its ranges if those are wanted. */
static size_t trace(const struct comparison *comparison, uint8_t *common, struct reply *reply)
{
	size_t ranges = 0;

	for (size_t i = comparison->a->length, j = comparison->b->length; i > 0 && j > 0;) {
		size_t run = 0;

		for (; end_alike(comparison, i, j); i--, j--, run++)
			common[*cell(comparison, i, j) - 1] = comparison->a->value[i - 1];
		if (run == 0 && *cell(comparison, i - 1, j) > *cell(comparison, i, j - 1)) {
			i--;
		} else if (run == 0) {
			j--;
		} else if (comparison->wants_ranges && (int64_t)run >= comparison->shortest_range) {
			resp_array(reply, 2 + (size_t)comparison->wants_range_lengths);
			reply_range(reply, i, run);
			reply_range(reply, j, run);
			if (comparison->wants_range_lengths)
				resp_integer(reply, (int64_t)run);
			ranges++;
		}
	}
	return ranges;
}

static void answer(const struct comparison *comparison, struct reply *reply)
{
	const size_t length = *cell(comparison, comparison->a->length, comparison->b->length);
	uint8_t common[LONGEST_COMMON];

	if (comparison->wants_length) {
		resp_integer(reply, (int64_t)length);
	} else if (!comparison->wants_ranges) {
		trace(comparison, common, reply);
		resp_bulk(reply, common, length);
	} else {
		resp_map(reply, 2);
		resp_text(reply, "matches");

		const size_t start = buffer_length(reply->out);

		resp_insert_head(reply, start, resp_array, trace(comparison, common, reply));
		resp_text(reply, "len");
		resp_integer(reply, (int64_t)length);
	}
}

static bool read_options(const struct call *call, struct comparison *comparison)
{
	for (size_t i = 3; i < call->count; i++) {
		if (word_is(call->words[i], "len")) {
			comparison->wants_length = true;
		} else if (word_is(call->words[i], "idx")) {
			comparison->wants_ranges = true;
		} else if (word_is(call->words[i], "withmatchlen")) {
			comparison->wants_range_lengths = true;
		} else if (!word_is(call->words[i], "minmatchlen") || i + 1 == call->count) {
			resp_error(call->reply, BAD_SYNTAX);
			return false;
		} else if (!call_number(call, ++i, &comparison->shortest_range)) {
			return false;
		}
	}
	if (!comparison->wants_length || !comparison->wants_ranges)
		return true;
	resp_error(call->reply,
	           "ERR If you want both the length and indexes, please just use IDX.");
	return false;
}

void redis_lcs(struct call *call)
{
	struct comparison comparison = {.a = call_look_up(call, 1, DEPTH_VALUE)};

	comparison.b = call_look_up(call, 2, DEPTH_VALUE);
	if (!read_options(call, &comparison))
		return;

	const uint64_t cells = (comparison.a->length + 1) * (comparison.b->length + 1);

	if (cells > MOST_CELLS) {
		resp_error(call->reply, "ERR LCS takes values whose lengths multiply to about 4 "
		                        "million at most; compare them in the client");
		return;
	}
	comparison.lengths = calloc(cells, sizeof(*comparison.lengths));
	if (comparison.lengths == NULL) {
		transaction_fail(call->transaction, fail_memory());
		return;
	}
	fill_in(&comparison);
	answer(&comparison, call->reply);
	free(comparison.lengths);
}
