/* YCSB's core workload, read from its properties and checked. */
#ifndef TOOLS_KVBENCH_YCSB_WORKLOAD_H
#define TOOLS_KVBENCH_YCSB_WORKLOAD_H

#include <stdbool.h>
#include <stdint.h>

#include "tools/kvbench/ycsb/lengths.h"
#include "tools/kvbench/ycsb/properties.h"

#define MAX_PERCENTILES 16
#define MAX_ZERO_PADDING 252
#define FIELD_PREFIX_BYTES 64
#define PROPERTY_BYTES 256

enum phase {
	PHASE_LOAD,
	PHASE_RUN,
};

enum operation {
	OPERATION_READ,
	OPERATION_UPDATE,
	OPERATION_INSERT,
	OPERATION_READ_MODIFY_WRITE,
	OPERATION_SCAN,
	OPERATION_KINDS,
};

enum distribution {
	DISTRIBUTION_HISTOGRAM,
	DISTRIBUTION_CONSTANT,
	DISTRIBUTION_UNIFORM,
	DISTRIBUTION_ZIPFIAN,
	DISTRIBUTION_LATEST,
	DISTRIBUTION_HOTSPOT,
	DISTRIBUTION_SEQUENTIAL,
	DISTRIBUTION_EXPONENTIAL,
};

/* Whether latency runs from when an operation began, or from when it was due. */
enum interval {
	INTERVAL_OPERATION,
	INTERVAL_INTENDED,
	INTERVAL_BOTH,
};

struct percentiles {
	double values[MAX_PERCENTILES];
	size_t count;
};

struct workload {
	enum phase phase;
	uint64_t record_count;
	uint64_t operation_count; /* of a run; 0: until max_seconds */
	uint64_t insert_start;
	uint64_t insert_count;
	uint64_t thread_count;
	uint64_t max_seconds; /* 0: no limit */
	uint64_t target;      /* operations a second, of all threads; 0: no limit */
	bool spin_sleep;

	double weights[OPERATION_KINDS];
	uint64_t min_scan_length;
	uint64_t max_scan_length;
	enum distribution scan_length_distribution;
	bool ordered;  /* the store keeps its keys in order, even without scans */
	uint64_t seed; /* 0: a random one */
	enum distribution request_distribution;
	double hot_data_fraction;
	double hot_operation_fraction;
	double exponential_percentile;
	double exponential_fraction;

	bool hashed_keys;
	uint64_t zero_padding;
	uint64_t field_count;
	uint64_t field_length;
	uint64_t min_field_length;
	enum distribution field_length_distribution;
	char field_prefix[FIELD_PREFIX_BYTES];
	char lengths_path[PROPERTY_BYTES];
	struct length_histogram lengths; /* set by workload_load_lengths */
	bool data_integrity;
	bool verify;

	uint64_t sample; /* one operation in this many is timed */
	enum interval interval;
	bool status;
	uint64_t status_seconds;
	char label[PROPERTY_BYTES];
	char export_path[PROPERTY_BYTES]; /* empty: standard output */
	struct percentiles percentiles;
};

/* Sets the properties of the standard workload a, b, c, d, e or f. */
int workload_preset(struct properties *properties, const char *letter);

/* Refuses, with RPKV_INVALID, what is malformed and what YCSB has but kvbench lacks. */
int workload_read(struct workload *workload, const struct properties *properties, enum phase phase);

/* Reads the file of fieldlengthdistribution=histogram, if that was chosen. */
int workload_load_lengths(struct workload *workload);

bool workload_knows_property(const char *name);

/* The mean age of the keys that the exponential distribution draws, as a share of the records. */
double workload_exponential_mean(const struct workload *workload);

/* Of all threads; 0: until max_seconds. */
static inline uint64_t workload_operations(const struct workload *workload)
{
	return workload->phase == PHASE_LOAD ? workload->insert_count : workload->operation_count;
}

/* The size of the largest record. */
static inline uint64_t workload_record_bytes(const struct workload *workload)
{
	return workload->field_count * workload->field_length;
}

#endif
