#include "tools/kvbench/ycsb/lengths.h"

#include "kv/base/bytes.h"
#include "kv/base/error.h"
#include "kv/base/parse.h"
#include "tools/common/program.h"
#include "tools/kvbench/ycsb/properties.h"

#define BLOCK_SIZE "BlockSize"
#define MAX_WEIGHT (UINT64_C(1) << 50)

static bool read_whole(const char *text, uint64_t limit, uint64_t *number)
{
	char digits[24] = "";
	const size_t length = strcspn(text, " \t");

	if (length >= sizeof(digits) || text[length + strspn(text + length, " \t")] != '\0')
		return false;
	memcpy(digits, text, length);
	return parse_count(digits, number) == RPKV_OK && *number <= limit;
}

static int add_bucket(struct length_histogram *histogram, const struct property *line,
                      uint64_t block)
{
	const size_t index = histogram->count;
	uint64_t bucket;
	uint64_t weight;

	if (!read_whole(line->name, RPKV_LARGEST_MAX_VALUE / block - 1, &bucket) ||
	    !read_whole(line->value, MAX_WEIGHT, &weight))
		return fail(RPKV_INVALID,
		            "the line of '%s' must hold a bucket within 64 MiB and a count",
		            shown(line->name));
	if (weight == 0)
		return RPKV_OK;
	if (index == MAX_LENGTH_BUCKETS)
		return fail(RPKV_INVALID, "it has over %d buckets; raise " BLOCK_SIZE,
		            MAX_LENGTH_BUCKETS);
	histogram->lengths[index] = (uint32_t)((bucket + 1) * block);
	histogram->cumulative[index] = weight + (index > 0 ? histogram->cumulative[index - 1] : 0);
	histogram->longest = max_u64(histogram->longest, histogram->lengths[index]);
	histogram->count++;
	return RPKV_OK;
}

static int add_buckets(struct length_histogram *histogram, const struct properties *lines)
{
	const char *block_text = properties_get(lines, BLOCK_SIZE);
	uint64_t block;
	int status = RPKV_OK;

	if (block_text == NULL || !read_whole(block_text, RPKV_LARGEST_MAX_VALUE, &block) ||
	    block == 0)
		return fail(RPKV_INVALID, "begin it with a line like '" BLOCK_SIZE " 100'");
	for (size_t i = 0; i < lines->count && status == RPKV_OK; i++)
		if (strcmp(lines->items[i].name, BLOCK_SIZE) != 0)
			status = add_bucket(histogram, &lines->items[i], block);
	if (status == RPKV_OK && histogram->count == 0)
		return fail(RPKV_INVALID, "give at least one bucket a count");
	return status;
}

int length_histogram_load(struct length_histogram *histogram, const char *path)
{
	/* Its lines happen to be properties, with a tab between name and value. */
	struct properties lines = {0};
	int status = properties_load(&lines, path);

	histogram->count = 0;
	histogram->longest = 0;
	if (status == RPKV_OK)
		status = add_buckets(histogram, &lines);
	properties_free(&lines);
	if (status != RPKV_OK)
		return fail(status, "cannot use fieldlengthhistogram=%s: %s", shown(path),
		            rpkv_errmsg());
	return RPKV_OK;
}

uint64_t length_histogram_draw(const struct length_histogram *histogram, struct rng *rng)
{
	const uint64_t drawn = rng_below(rng, histogram->cumulative[histogram->count - 1]);
	size_t low = 0;

	for (size_t high = histogram->count - 1; low < high;) {
		const size_t middle = (low + high) / 2;

		if (drawn < histogram->cumulative[middle])
			high = middle;
		else
			low = middle + 1;
	}
	return histogram->lengths[low];
}
