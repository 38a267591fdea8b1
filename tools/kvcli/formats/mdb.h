/* Records in the text format of LMDB's mdb_dump and mdb_load, both ways. */
#ifndef TOOLS_KVCLI_FORMATS_MDB_H
#define TOOLS_KVCLI_FORMATS_MDB_H

#include "rpkv.h"
#include "tools/kvcli/formats/formats.h"
#include "tools/kvcli/formats/lines.h"

#define MDB_MAX_KEY 511

/* To standard output, whose errors the caller checks. */
void mdb_print_header(const rpkv_store_stats *stats);
void mdb_print_record(const rpkv_item *item);
void mdb_print_end(void);

/* The last line of a failed dump. mdb_load keeps what came before it, and fails if told to. */
void mdb_print_failure(const char *reason, bool fails_mdb_load);

enum mdb_expectation {
	MDB_EXPECTS_HEADER,
	MDB_EXPECTS_KEY,
	MDB_EXPECTS_VALUE,
	MDB_EXPECTS_NOTHING,
};

/* Zeroed, it is at the start of a dump. */
struct mdb_reader {
	enum mdb_expectation expects;
	bool has_header;
	bool is_printable;     /* format=print */
	bool is_double_spaced; /* blank lines lie between those of the header */
	bool is_named;         /* it is not the main database */
	bool key_refused;
};

bool mdb_begins_dump(const struct line *line);
enum line_outcome mdb_read(struct mdb_reader *reader, const struct line *line,
                           struct loaded_record *record);

/* Whether a record only says where a named database lies. The main database holds those. */
bool mdb_is_descriptor(const struct mdb_reader *reader, const struct loaded_record *record);

/* At the end of the input: LINE_TAKEN if the dump was whole. */
enum line_outcome mdb_read_end(const struct mdb_reader *reader);

#endif
