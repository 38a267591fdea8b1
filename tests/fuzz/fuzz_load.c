/* A file for `kvcli load`: its encoding, its lines, and each line in both formats. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"
#include "tools/kvcli/formats/json_lines.h"
#include "tools/kvcli/formats/mdb.h"

#define LINE_LIMIT 300

const unsigned fuzz_usual_runs = 10000;

static void inspect(enum line_outcome outcome, const struct loaded_record *record)
{
	if (outcome == LINE_RECORD)
		require(buffer_length(&record->key) + buffer_length(&record->value) <=
		        2 * (size_t)LINE_LIMIT);
	else if (outcome != LINE_TAKEN)
		require(rpkv_errmsg()[0] != '\0' && strchr(rpkv_errmsg(), '\n') == NULL);
}

static void read_records(struct lines *lines)
{
	struct loaded_record from_json = {0};
	struct loaded_record from_mdb = {0};
	struct mdb_reader reader = {0};
	enum line_outcome outcome = LINE_TAKEN;
	struct line line;

	lines->limit = LINE_LIMIT;
	for (uint64_t number = 1; lines_next(lines, &line) == RPKV_OK; number++) {
		require(line.number == number);
		touch(line.text, line.length);
		inspect(json_lines_read(&line, &from_json), &from_json);
		mdb_begins_dump(&line);
		if (outcome != LINE_FATAL) {
			outcome = mdb_read(&reader, &line, &from_mdb);
			inspect(outcome, &from_mdb);
		}
	}
	inspect(mdb_read_end(&reader), &from_mdb);
	buffer_free(&from_json.key);
	buffer_free(&from_json.value);
	buffer_free(&from_mdb.key);
	buffer_free(&from_mdb.value);
}

void fuzz_one(struct input input)
{
	const int fd = memfd_create("load", MFD_CLOEXEC);
	struct lines lines = {0};
	char path[32];

	require(fd >= 0 && write(fd, input.bytes, input.length) == (ssize_t)input.length);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	if (lines_open(&lines, path) == RPKV_OK)
		read_records(&lines);
	lines_close(&lines);
	close(fd);
}

/* ASCII as UTF-16 or UTF-32, with its byte at `position` of each unit. */
static void seed_widened(const char *text, size_t width, size_t position)
{
	uint8_t wide[4 * LINE_LIMIT] = {0};

	for (size_t i = 0; text[i] != '\0'; i++)
		wide[i * width + position] = (uint8_t)text[i];
	seed_bytes(wide, strlen(text) * width);
}

void fuzz_make_seeds(void)
{
	static const char json[] = "{\"key\":\"a\",\"value\":\"\\u00e9\"}\r\n";

	seed_text("\xef\xbb\xbf{\"key\":\"a\",\"value\":{\"b\":[1]},\"version\":3}\n\n\x1a");
	seed_text("{\"key_base64\":\"AP8=\",\"value_base64\":\"\",\"expires_at_ms\":17}\r");
	seed_text("VERSION=3\nformat=bytevalue\ntype=btree\nmapsize=1048576\nHEADER=END\n"
	          " 61\n 00ff\nDATA=END\n");
	seed_text("VERSION=3\nformat=print\ndatabase=d\nHEADER=END\n a\\\\\n \\00b\nDATA=END\n");
	seed_widened(json, 2, 0);
	seed_widened(json, 2, 1);
	seed_widened(json, 4, 0);
	seed_widened(json, 4, 3);
}
