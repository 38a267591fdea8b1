/* What the formats of dump and load share. */
#ifndef TOOLS_KVCLI_FORMATS_FORMATS_H
#define TOOLS_KVCLI_FORMATS_FORMATS_H

#include "kv/base/buffer.h"
#include "kv/base/error.h"

enum dump_format {
	FORMAT_UNSTATED,
	FORMAT_JSON_LINES,
	FORMAT_MDB,
};

/* The longest spelling of one byte in either format: \u0000. */
#define MAX_TEXT_PER_BYTE 6

struct loaded_record {
	struct buffer key;
	struct buffer value;
	uint64_t expires_at_ms;
	uint64_t ttl_ms; /* in its place, from a Redis */
	uint64_t line;   /* where it begins */
	bool deleted;
	bool more;         /* the next record is of the same batch */
	bool may_be_split; /* that batch is a snapshot */
};

/* What a reader made of a line. For the last two, rpkv_errmsg() has the cause and remedy. */
enum line_outcome {
	LINE_TAKEN,   /* but it completes no record */
	LINE_RECORD,  /* the record is ready */
	LINE_REFUSED, /* one record is lost; the next line can be read */
	LINE_FATAL,   /* the rest of the file would be misread */
};

#define refuse_line(...) (error_set(__VA_ARGS__), LINE_REFUSED)
#define refuse_file(...) (error_set(__VA_ARGS__), LINE_FATAL)

/* For the line that ends a failed dump. Its argument is the dump's own reason. */
#define DUMP_INCOMPLETE                                                                            \
	"the dump is incomplete, as it failed with \"%s\"; mend that, and dump again"

#define LINE_TOO_LONG                                                                              \
	"the line is far too long for the store's value limit; put each record on a line of its "  \
	"own, or load into a pool made with 'kvcli create --max-value SIZE'"

#endif
