#include "tools/kvbench/measure/measurements.h"

#include <stdio.h>
#include <string.h>

static const struct {
	const char *name;
	size_t offset;
} paths[PATH_KINDS] = {
	{"embedded_writes", offsetof(rpkv_handle_counters, embedded_writes)},
	{"apm_appends", offsetof(rpkv_handle_counters, apm_appends)},
	{"apm_puts", offsetof(rpkv_handle_counters, apm_puts)},
	{"gpspm_writes", offsetof(rpkv_handle_counters, gpspm_writes)},
	{"gpspm_messages", offsetof(rpkv_handle_counters, gpspm_messages)},
	{"embedded_gets", offsetof(rpkv_handle_counters, embedded_gets)},
	{"one_sided_gets", offsetof(rpkv_handle_counters, one_sided_gets)},
	{"served_gets", offsetof(rpkv_handle_counters, served_gets)},
	{"work_requests", offsetof(rpkv_handle_counters, work_requests)},
	{"reconnects", offsetof(rpkv_handle_counters, reconnects)},
	{"lease_changes", offsetof(rpkv_handle_counters, lease_changes)},
	{"lease_waits", offsetof(rpkv_handle_counters, lease_waits)},
	{"read_round_trips", offsetof(rpkv_handle_counters, read_round_trips)},
};

const char *path_name(size_t path)
{
	return paths[path].name;
}

uint64_t path_count(const rpkv_handle_counters *counts, size_t path)
{
	return *(const uint64_t *)((const char *)counts + paths[path].offset);
}

const char *group_name(size_t group)
{
	static const char *const names[GROUP_COUNT] = {
		"READ", "UPDATE", "INSERT", "READ-MODIFY-WRITE", "SCAN", "VERIFY"};

	return names[group];
}

const char *outcome_name(enum outcome outcome)
{
	static const char *const names[OUTCOME_KINDS] = {"OK", "NOT_FOUND", "UNEXPECTED_STATE",
	                                                 "ERROR"};

	return names[outcome];
}

uint64_t group_failures(const struct group *group)
{
	uint64_t failures = 0;

	for (size_t i = OUTCOME_OK + 1; i < OUTCOME_KINDS; i++)
		failures += group->outcomes[i];
	return failures;
}

void measurements_note_failure(struct measurements *measured, const char *action,
                               const struct key_name *key, const char *cause)
{
	char *text = measured->first_failure;

	if (*text != '\0')
		return;
	if (key == NULL)
		snprintf(text, ERROR_TEXT_BYTES, "%s: %s", action, cause);
	else
		snprintf(text, ERROR_TEXT_BYTES, "%s %.*s: %s", action, (int)key->length, key->text,
		         cause);
}

void paths_merge(rpkv_handle_counters *target, const rpkv_handle_counters *source)
{
	for (size_t i = 0; i < PATH_KINDS; i++)
		*(uint64_t *)((char *)target + paths[i].offset) += path_count(source, i);
}

void paths_subtract(rpkv_handle_counters *target, const rpkv_handle_counters *earlier)
{
	for (size_t i = 0; i < PATH_KINDS; i++)
		*(uint64_t *)((char *)target + paths[i].offset) -= path_count(earlier, i);
}

static void merge_group(struct group *target, const struct group *source)
{
	for (size_t i = 0; i < OUTCOME_KINDS; i++)
		target->outcomes[i] += source->outcomes[i];
	histogram_merge(&target->succeeded, &source->succeeded);
	histogram_merge(&target->failed, &source->failed);
	histogram_merge(&target->intended, &source->intended);
}

void measurements_merge(struct measurements *target, const struct measurements *source)
{
	target->operations += source->operations;
	target->failed_operations += source->failed_operations;
	if (target->first_failure[0] == '\0')
		memcpy(target->first_failure, source->first_failure, sizeof(target->first_failure));
	for (size_t i = 0; i < FAULT_KINDS; i++)
		target->faults[i] += source->faults[i];
	paths_merge(&target->paths, &source->paths);
	for (size_t i = 0; i < GROUP_COUNT; i++)
		merge_group(&target->groups[i], &source->groups[i]);
}
