#include "tools/kvcli/formats/mdb.h"

#include <ctype.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>

#include "kv/base/bytes.h"
#include "kv/base/error.h"
#include "tools/common/program.h"

#define HEX_CHUNK_BYTES 4096
#define DATA_END "DATA=END"
#define FAILURE_MARK "INCOMPLETE"

/*
 * mdb_load never grows its map, which costs only address space. The factor covers half-empty
 * pages, branch pages and the copies that commits leave. The pool's size bounds the snapshot,
 * whatever is written meanwhile.
 */
#define MAP_BYTES_PER_POOL_BYTE 8

void mdb_print_header(const rpkv_store_stats *stats)
{
	printf("VERSION=3\nformat=bytevalue\ntype=btree\nmapsize=%" PRIu64 "\nHEADER=END\n",
	       align_up(stats->pool_bytes, MIB) * MAP_BYTES_PER_POOL_BYTE);
}

static void print_hex_line(const uint8_t *bytes, size_t length)
{
	char text[2 * HEX_CHUNK_BYTES + 1];

	putchar(' ');
	for (size_t at = 0; at < length; at += HEX_CHUNK_BYTES)
		fputs(sodium_bin2hex(text, sizeof(text), bytes + at,
		                     min_u64(length - at, HEX_CHUNK_BYTES)),
		      stdout);
	putchar('\n');
}

void mdb_print_record(const rpkv_item *item)
{
	print_hex_line(item->key, item->key_len);
	print_hex_line(item->value, item->value_len);
}

void mdb_print_end(void)
{
	puts(DATA_END);
}

/* mdb_load reads it as a further header: it warns of a line with an '=', and fails at any other. */
void mdb_print_failure(const char *reason, bool fails_mdb_load)
{
	fputs(fails_mdb_load ? FAILURE_MARK ":" : FAILURE_MARK "=", stdout);
	for (; *reason != '\0'; reason++)
		if (*reason == '=')
			fputs("\\x3d", stdout);
		else
			putchar(*reason);
	putchar('\n');
}

/* No key or value is taken for it, since their lines begin with a space. */
static bool marks_failure(const struct line *line)
{
	return line_begins(line, FAILURE_MARK ":") || line_begins(line, FAILURE_MARK "=");
}

static enum line_outcome read_failure(const struct line *line)
{
	const size_t start = strlen(FAILURE_MARK ":");
	char reason[ERROR_TEXT_BYTES];

	snprintf(reason, sizeof(reason), "%.*s",
	         (int)min_u64(line->length - start, sizeof(reason) - 1), line->text + start);
	return refuse_file(DUMP_INCOMPLETE, reason);
}

bool mdb_begins_dump(const struct line *line)
{
	const struct line content = line_trimmed(*line);

	return line_begins(&content, "VERSION=") || line_begins(&content, "format=") ||
	       marks_failure(line);
}

static enum line_outcome read_header(struct mdb_reader *reader, const struct line *line)
{
	char text[SHOWN_TEXT_BYTES];

	if (line->length == 0) {
		reader->is_double_spaced |= reader->has_header;
		return LINE_TAKEN;
	}
	if (!isalpha((unsigned char)line->text[0]) || memchr(line->text, '=', line->length) == NULL)
		return refuse_file("expected mdb_dump's header, which ends with HEADER=END; give "
		                   "its whole output");
	reader->has_header = true;
	if (line_equals(line, "HEADER=END"))
		reader->expects = MDB_EXPECTS_KEY;
	else if (line_begins(line, "database="))
		reader->is_named = true;
	else if (line_equals(line, "format=print"))
		reader->is_printable = true;
	else if ((line_begins(line, "format=") && !line_equals(line, "format=bytevalue")) ||
	         (line_begins(line, "VERSION=") && !line_equals(line, "VERSION=3")))
		return refuse_file("'%s' is not known; load takes VERSION=3, as bytevalue or print",
		                   escape_bytes(line->text, line->length, text, sizeof(text)));
	else if (line_equals(line, "duplicates=1") || line_equals(line, "dupsort=1"))
		return refuse_file("the database has several values for a key, and rpkv keeps one; "
		                   "delete the duplicates= and dupsort= lines to keep the last");
	return LINE_TAKEN;
}

static bool decode_hex(const char *text, size_t length, uint8_t *bytes)
{
	return sodium_hex2bin(bytes, length / 2, text, length, NULL, NULL, NULL) == 0;
}

/*
 * mdb_dump 0.9.24 does not double a backslash. One that begins no escape which mdb_dump writes
 * shows that fault, and then the line cannot be read with certainty.
 */
static bool decode_printable(const char *text, size_t length, uint8_t *bytes, size_t *count)
{
	*count = 0;
	for (size_t at = 0; at < length; at++) {
		uint8_t byte = (uint8_t)text[at];

		if (byte == '\\' && at + 1 < length && text[at + 1] == '\\') {
			at++;
		} else if (byte == '\\') {
			if (at + 2 >= length || !decode_hex(text + at + 1, 2, &byte) ||
			    (isprint(byte) && byte != '\\'))
				return false;
			at += 2;
		}
		bytes[(*count)++] = byte;
	}
	return true;
}

static enum line_outcome read_bytes(const struct mdb_reader *reader, const struct line *line,
                                    struct buffer *bytes)
{
	const struct line digits = line_trimmed(*line);
	size_t count = digits.length / 2;

	if (line->too_long)
		return refuse_line(LINE_TOO_LONG);
	buffer_clear(bytes);

	uint8_t *room = buffer_reserve(bytes, line->length);

	if (room == NULL)
		return LINE_FATAL;
	if (!reader->is_printable && !decode_hex(digits.text, digits.length, room))
		return refuse_line("expected pairs of hex digits; run mdb_dump again");
	if (reader->is_printable &&
	    !decode_printable(line->text + 1, line->length - 1, room, &count))
		return refuse_line("a backslash is not escaped, a fault of some mdb_dump releases; "
		                   "run mdb_dump without -p");
	buffer_commit(bytes, count);
	return LINE_RECORD;
}

static enum line_outcome read_data(struct mdb_reader *reader, const struct line *line,
                                   struct loaded_record *record)
{
	/* The dump was cut, perhaps inside this very value. mdb_read_end reports it. */
	if (line->unterminated)
		return LINE_TAKEN;
	if (line->length == 0 && (reader->expects == MDB_EXPECTS_KEY || reader->is_double_spaced))
		return LINE_TAKEN;
	if (line->length == 0)
		return refuse_file("a blank line stands where a value belongs; delete it, or put "
		                   "back the one space that marks an empty value");
	if (line->text[0] != ' ')
		return refuse_file("expected a key or value after one space, or " DATA_END
		                   "; run mdb_dump again");
	if (reader->expects == MDB_EXPECTS_VALUE) {
		reader->expects = MDB_EXPECTS_KEY;
		return reader->key_refused ? LINE_TAKEN : read_bytes(reader, line, &record->value);
	}

	const enum line_outcome outcome = read_bytes(reader, line, &record->key);

	record->line = line->number;
	reader->expects = MDB_EXPECTS_VALUE;
	reader->key_refused = outcome != LINE_RECORD;
	return reader->key_refused ? outcome : LINE_TAKEN;
}

enum line_outcome mdb_read(struct mdb_reader *reader, const struct line *line,
                           struct loaded_record *record)
{
	const struct line content = line_trimmed(*line);

	if (marks_failure(line))
		return read_failure(line);
	if (reader->expects == MDB_EXPECTS_HEADER)
		return read_header(reader, &content);
	if (reader->expects == MDB_EXPECTS_NOTHING) {
		if (content.length == 0)
			return LINE_TAKEN;
		if (!mdb_begins_dump(line))
			return refuse_file("text follows " DATA_END "; delete it");
		return refuse_file(
			"the dump holds several databases, and a store is one; load each "
			"into a store of its own, from 'mdb_dump -s NAME'");
	}
	if (!line_equals(&content, DATA_END) || line->text[0] == ' ')
		return read_data(reader, line, record);
	if (reader->expects == MDB_EXPECTS_VALUE)
		return refuse_file("the last key has no value; run mdb_dump again");
	reader->expects = MDB_EXPECTS_NOTHING;
	return LINE_TAKEN;
}

/* LMDB's MDB_db, as a 64-bit machine stores it. */
struct descriptor {
	uint32_t fixed_size;
	uint16_t flags;
	uint16_t depth;
	uint64_t branch_pages;
	uint64_t leaf_pages;
	uint64_t overflow_pages;
	uint64_t entries;
	uint64_t root_page;
};

#define DATABASE_FLAGS 0x7e
#define MOST_DEPTH 32
#define META_PAGES 2
#define MOST_PAGES (UINT64_C(1) << 40)

/* Nothing marks a descriptor in a dump, so it is known by numbers that describe a possible tree. */
bool mdb_is_descriptor(const struct mdb_reader *reader, const struct loaded_record *record)
{
	struct descriptor tree;

	if (reader->is_named || buffer_length(&record->value) != sizeof(tree))
		return false;
	memcpy(&tree, buffer_data(&record->value), sizeof(tree));
	if ((tree.flags & ~DATABASE_FLAGS) != 0 || tree.depth > MOST_DEPTH ||
	    (tree.branch_pages | tree.leaf_pages | tree.overflow_pages) >= MOST_PAGES)
		return false;
	if (tree.depth == 0)
		return tree.entries == 0 && tree.root_page == UINT64_MAX;
	return tree.leaf_pages > 0 && tree.entries >= tree.leaf_pages &&
	       tree.branch_pages + 1 >= tree.depth && tree.root_page >= META_PAGES &&
	       tree.root_page < MOST_PAGES;
}

enum line_outcome mdb_read_end(const struct mdb_reader *reader)
{
	if (reader->expects == MDB_EXPECTS_NOTHING)
		return LINE_TAKEN;
	return refuse_file("the dump is cut short before " DATA_END "; run mdb_dump again");
}
