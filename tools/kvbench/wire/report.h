/* Measured points as a table, JSON or CSV on standard output, a row as soon as it is known. */
#ifndef TOOLS_KVBENCH_WIRE_REPORT_H
#define TOOLS_KVBENCH_WIRE_REPORT_H

#include "tools/kvbench/wire/client.h"

enum wire_format {
	WIRE_TABLE,
	WIRE_JSON,
	WIRE_CSV,
};

struct wire_report {
	enum wire_format format;
	size_t rows;
	enum wire_op last_op;
};

const char *wire_op_name(enum wire_op op);

void wire_report_row(struct wire_report *report, const struct wire_point *point,
                     const struct wire_offer *offer, const struct wire_tally *tally);

/* Also after a failure, so that the rows so far are well formed. */
void wire_report_end(const struct wire_report *report);

#endif
