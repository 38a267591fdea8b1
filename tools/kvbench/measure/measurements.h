/* What one thread measured, or all of them together. */
#ifndef TOOLS_KVBENCH_MEASURE_MEASUREMENTS_H
#define TOOLS_KVBENCH_MEASURE_MEASUREMENTS_H

#include "kv/base/error.h"
#include "rpkv.h"
#include "tools/kvbench/measure/histogram.h"
#include "tools/kvbench/ycsb/records.h"

/* The report's groups: one for each enum operation, and this one for checks of values. */
#define GROUP_VERIFY OPERATION_KINDS
#define GROUP_COUNT (OPERATION_KINDS + 1)

enum outcome {
	OUTCOME_OK,
	OUTCOME_NOT_FOUND,
	OUTCOME_UNEXPECTED_STATE,
	OUTCOME_ERROR,
	OUTCOME_KINDS,
};

/* What --verify makes of a read. */
enum fault {
	FAULT_NONE,
	FAULT_STALE,
	FAULT_LOST,
	FAULT_TORN,
	FAULT_KINDS,
};

/* Under --sample, the histograms hold only some of the outcomes. */
struct group {
	uint64_t outcomes[OUTCOME_KINDS];
	struct histogram succeeded;
	struct histogram failed;
	struct histogram intended; /* of the successes, under measurement.interval=both */
};

/* Zeroed, it is empty. It is large: keep it off the stack. */
struct measurements {
	uint64_t operations; /* failed ones too; a read-modify-write is one */
	uint64_t failed_operations;
	char first_failure[ERROR_TEXT_BYTES]; /* empty if all went well */
	uint64_t faults[FAULT_KINDS];
	uint64_t swept; /* records that --verify read after the run */
	rpkv_handle_counters paths;
	struct group groups[GROUP_COUNT];
};

/* Keeps only the first. `key` may be NULL. */
void measurements_note_failure(struct measurements *measured, const char *action,
                               const struct key_name *key, const char *cause);

uint64_t group_failures(const struct group *group);

const char *group_name(size_t group);
const char *outcome_name(enum outcome outcome);

/* The fields of rpkv_handle_counters, by number. */
#define PATH_KINDS 13
const char *path_name(size_t path);
uint64_t path_count(const rpkv_handle_counters *counts, size_t path);
void paths_merge(rpkv_handle_counters *target, const rpkv_handle_counters *source);
void paths_subtract(rpkv_handle_counters *target, const rpkv_handle_counters *earlier);

void measurements_merge(struct measurements *target, const struct measurements *source);

#endif
