/* Records as JSON Lines, both ways. */
#ifndef TOOLS_KVCLI_FORMATS_JSON_LINES_H
#define TOOLS_KVCLI_FORMATS_JSON_LINES_H

#include <jansson.h>

#include "rpkv.h"
#include "tools/kvcli/formats/formats.h"
#include "tools/kvcli/formats/lines.h"

/* Each is one line on standard output. */
int json_lines_print_object(const json_t *object);
int json_lines_print(const rpkv_item *item, bool with_version);

/* NULL without memory. Printing frees it, and takes that NULL. */
json_t *json_lines_of_change(const rpkv_event *event, bool is_snapshot);
int json_lines_print_change(json_t *change, bool more);
int json_lines_print_position(uint64_t position);

/* The last line of a failed dump. Its errors are ignored, and it leaves rpkv_errmsg() alone. */
void json_lines_print_failure(const char *reason);

enum line_outcome json_lines_read(const struct line *line, struct loaded_record *record);

#endif
