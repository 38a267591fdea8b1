#include "tools/kvbench/ycsb/workload.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "kv/base/bytes.h"
#include "kv/base/error.h"
#include "kv/base/parse.h"
#include "tools/common/options.h"
#include "tools/common/program.h"
#include "tools/kvbench/ycsb/stamps.h"

#define MAX_THREADS 1024
/* Far beyond any pool, and small enough that sums and doubles hold it exactly. */
#define MAX_COUNT (UINT64_C(1) << 50)
/* A draw that lies beyond the records is repeated, about this many times for each key. */
#define MAX_EXPONENTIAL_MEAN 1000

static int read_count(const char *text, void *field)
{
	uint64_t *count = field;

	if (parse_count(text + (*text == '+'), count) != RPKV_OK || *count > MAX_COUNT)
		return fail(RPKV_INVALID, "give a whole number from 0 to 2^50");
	return RPKV_OK;
}

static int read_number(const char *text, void *field)
{
	char *end;
	const double number = strtod(text, &end);

	if (end == text || !isfinite(number) || number < 0 || number > (double)MAX_COUNT ||
	    (*end != '\0' && (strchr("fFdD", *end) == NULL || end[1] != '\0')))
		return fail(RPKV_INVALID, "give a number that is not negative, like 0.5");
	*(double *)field = number;
	return RPKV_OK;
}

static int read_fraction(const char *text, void *field)
{
	if (read_number(text, field) != RPKV_OK || *(double *)field > 1)
		return fail(RPKV_INVALID, "give a number from 0 to 1");
	return RPKV_OK;
}

static int read_boolean(const char *text, void *field)
{
	if (strcasecmp(text, "true") != 0 && strcasecmp(text, "false") != 0)
		return fail(RPKV_INVALID, "give true or false");
	*(bool *)field = strcasecmp(text, "true") == 0;
	return RPKV_OK;
}

/* As in YCSB, every other word means "ordered". */
static int read_insert_order(const char *text, void *field)
{
	*(bool *)field = strcmp(text, "hashed") == 0;
	return RPKV_OK;
}

static int read_field_prefix(const char *text, void *field)
{
	if (strlen(text) >= FIELD_PREFIX_BYTES)
		return fail(RPKV_INVALID, "give at most %d bytes", FIELD_PREFIX_BYTES - 1);
	memcpy(field, text, strlen(text) + 1);
	return RPKV_OK;
}

static int read_text(const char *text, void *field)
{
	memcpy(field, text, strlen(text) + 1);
	return RPKV_OK;
}

static int read_positive(const char *text, void *field)
{
	if (read_count(text, field) != RPKV_OK || *(uint64_t *)field == 0 ||
	    *(uint64_t *)field > INT32_MAX)
		return fail(RPKV_INVALID, "give a whole number from 1 to %d", INT32_MAX);
	return RPKV_OK;
}

static int read_interval(const char *text, void *field)
{
	static const char *const names[] = {"op", "intended", "both"};
	enum interval *interval = field;

	for (*interval = INTERVAL_OPERATION; *interval <= INTERVAL_BOTH; (*interval)++)
		if (strcmp(text, names[*interval]) == 0)
			return RPKV_OK;
	return fail(RPKV_INVALID, "choose op, intended or both");
}

static bool find_distribution(const char *text, enum distribution first, enum distribution last,
                              enum distribution *found)
{
	static const char *const names[] = {"histogram", "constant", "uniform",    "zipfian",
	                                    "latest",    "hotspot",  "sequential", "exponential"};

	for (*found = first; *found <= last; (*found)++)
		if (strcmp(text, names[*found]) == 0)
			return true;
	return false;
}

static int read_request_distribution(const char *text, void *field)
{
	if (!find_distribution(text, DISTRIBUTION_UNIFORM, DISTRIBUTION_EXPONENTIAL, field))
		return fail(RPKV_INVALID,
		            "choose uniform, zipfian, latest, hotspot, sequential or exponential");
	return RPKV_OK;
}

static int read_length_distribution(const char *text, void *field)
{
	if (!find_distribution(text, DISTRIBUTION_HISTOGRAM, DISTRIBUTION_ZIPFIAN, field))
		return fail(RPKV_INVALID,
		            "kvbench implements constant, uniform, zipfian and histogram");
	return RPKV_OK;
}

static int read_scan_distribution(const char *text, void *field)
{
	if (!find_distribution(text, DISTRIBUTION_UNIFORM, DISTRIBUTION_ZIPFIAN, field))
		return fail(RPKV_INVALID, "choose uniform or zipfian");
	return RPKV_OK;
}

static int read_percentiles(const char *text, void *field)
{
	struct percentiles *percentiles = field;

	for (percentiles->count = 0; percentiles->count < MAX_PERCENTILES;) {
		char *end;
		const double value = strtod(text, &end);

		if (end == text || !(value > 0 && value <= 100) || (*end != ',' && *end != '\0'))
			break;
		percentiles->values[percentiles->count++] = value;
		if (*end == '\0')
			return RPKV_OK;
		text = end + 1;
	}
	return fail(RPKV_INVALID, "give up to %d percentiles, like 50,99,99.9", MAX_PERCENTILES);
}

#define FIELD(name) offsetof(struct workload, name)

/* The defaults are those of YCSB's code, which differ from its workload_template. */
static const struct setting {
	const char *name;
	const char *fallback;
	option_reader *read;
	size_t offset;
} settings[] = {
	{"recordcount", "0", read_count, FIELD(record_count)},
	{"operationcount", "0", read_count, FIELD(operation_count)},
	{"insertstart", "0", read_count, FIELD(insert_start)},
	{"insertcount", "0", read_count, FIELD(insert_count)},
	{"threadcount", "1", read_count, FIELD(thread_count)},
	{"maxexecutiontime", "0", read_count, FIELD(max_seconds)},
	{"readproportion", "0.95", read_number, FIELD(weights[OPERATION_READ])},
	{"updateproportion", "0.05", read_number, FIELD(weights[OPERATION_UPDATE])},
	{"insertproportion", "0", read_number, FIELD(weights[OPERATION_INSERT])},
	{"readmodifywriteproportion", "0", read_number,
         FIELD(weights[OPERATION_READ_MODIFY_WRITE])},
	{"scanproportion", "0", read_number, FIELD(weights[OPERATION_SCAN])},
	{"minscanlength", "1", read_positive, FIELD(min_scan_length)},
	{"maxscanlength", "1000", read_positive, FIELD(max_scan_length)},
	{"scanlengthdistribution", "uniform", read_scan_distribution,
         FIELD(scan_length_distribution)},
	{"requestdistribution", "uniform", read_request_distribution, FIELD(request_distribution)},
	{"hotspotdatafraction", "0.2", read_fraction, FIELD(hot_data_fraction)},
	{"hotspotopnfraction", "0.8", read_fraction, FIELD(hot_operation_fraction)},
	{"exponential.percentile", "95", read_number, FIELD(exponential_percentile)},
	{"exponential.frac", "0.8571428571", read_number, FIELD(exponential_fraction)},
	{"insertorder", "hashed", read_insert_order, FIELD(hashed_keys)},
	{"zeropadding", "1", read_count, FIELD(zero_padding)},
	{"fieldcount", "10", read_count, FIELD(field_count)},
	{"fieldlength", "100", read_count, FIELD(field_length)},
	{"minfieldlength", "1", read_count, FIELD(min_field_length)},
	{"fieldlengthdistribution", "constant", read_length_distribution,
         FIELD(field_length_distribution)},
	{"fieldnameprefix", "field", read_field_prefix, FIELD(field_prefix)},
	{"dataintegrity", "false", read_boolean, FIELD(data_integrity)},
	{"hdrhistogram.percentiles", "50,95,99", read_percentiles, FIELD(percentiles)},
	{"fieldlengthhistogram", "hist.txt", read_text, FIELD(lengths_path)},
	{"target", "0", read_count, FIELD(target)},
	{"spin.sleep", "false", read_boolean, FIELD(spin_sleep)},
	{"measurement.interval", "op", read_interval, FIELD(interval)},
	{"status", "false", read_boolean, FIELD(status)},
	{"status.interval", "10", read_positive, FIELD(status_seconds)},
	{"label", "", read_text, FIELD(label)},
	{"exportfile", "", read_text, FIELD(export_path)},
	{"kvbench.verify", "false", read_boolean, FIELD(verify)},
	{"kvbench.ordered", "false", read_boolean, FIELD(ordered)},
	{"kvbench.seed", "0", read_count, FIELD(seed)},
	{"kvbench.sample", "1", read_positive, FIELD(sample)},
};

/* YCSB's other properties, with the only values whose behaviour kvbench has. */
static const struct restriction {
	const char *name;
	const char *accepted[3]; /* none: any value, because nothing here depends on it */
} restrictions[] = {
	{"workload", {"site.ycsb.workloads.CoreWorkload", "com.yahoo.ycsb.workloads.CoreWorkload"}},
	{"readallfields", {"true", "false"}},
	{"readallfieldsbyname", {"true", "false"}},
	{"writeallfields", {"true", "false"}},
	{"db", {"rpkv"}},
	{"exporter",
         {"site.ycsb.measurements.exporter.TextMeasurementsExporter",
          "com.yahoo.ycsb.measurements.exporter.TextMeasurementsExporter"}},
	{"measurementtype", {"hdrhistogram", "histogram", "hdrhistogram+histogram"}},
	{"measurement.histogram.verbose", {"false"}},
	{"hdrhistogram.fileoutput", {"false"}},
	{"reportlatencyforeacherror", {"false"}},
	{"latencytrackederrors", {""}},
	{"core_workload_insertion_retry_limit", {"0"}},
	{"core_workload_insertion_keep_going_on_error", {"false"}},
	{"core_workload_insertion_retry_interval", {NULL}},
	{"table", {NULL}},
	{"dotransactions", {NULL}},
	{"hdrhistogram.output.path", {NULL}},
	{"histogram.buckets", {NULL}},
	{"timeseries.granularity", {NULL}},
};

bool workload_knows_property(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(settings); i++)
		if (strcmp(settings[i].name, name) == 0)
			return true;
	for (size_t i = 0; i < COUNT_OF(restrictions); i++)
		if (strcmp(restrictions[i].name, name) == 0)
			return true;
	return false;
}

int workload_preset(struct properties *properties, const char *letter)
{
	static const char shared[] = "recordcount=1000\noperationcount=1000\n"
				     "updateproportion=0\nrequestdistribution=zipfian";
	static const char *const mixes[] = {
		"readproportion=0.5\nupdateproportion=0.5",
		"readproportion=0.95\nupdateproportion=0.05",
		"readproportion=1",
		"readproportion=0.95\ninsertproportion=0.05\nrequestdistribution=latest",
		"readproportion=0\nscanproportion=0.95\ninsertproportion=0.05\nmaxscanlength=100",
		"readproportion=0.5\nreadmodifywriteproportion=0.5",
	};
	const size_t index = (size_t)(tolower((unsigned char)letter[0]) - 'a');

	if (index >= COUNT_OF(mixes) || letter[1] != '\0')
		return fail(RPKV_INVALID,
		            "'%s' is not a standard workload; choose a, b, c, d, e or f, or name a "
		            "file with -P",
		            shown(letter));

	const int status = properties_parse(properties, shared);

	return status == RPKV_OK ? properties_parse(properties, mixes[index]) : status;
}

/* The file syntax keeps trailing blanks, which nobody means. False if the value is too long. */
static bool trim(const char *text, char trimmed[PROPERTY_BYTES])
{
	size_t length = strlen(text);

	while (length > 0 && isspace((unsigned char)text[length - 1]))
		length--;
	if (length >= PROPERTY_BYTES)
		return false;
	memcpy(trimmed, text, length);
	trimmed[length] = '\0';
	return true;
}

static int apply_setting(struct workload *workload, const struct setting *setting,
                         const char *given)
{
	const char *text = given != NULL ? given : setting->fallback;
	char value[PROPERTY_BYTES];

	if (!trim(text, value))
		return fail(RPKV_INVALID, "%s is too long; keep it under %d bytes", setting->name,
		            PROPERTY_BYTES);
	if (setting->read(value, (char *)workload + setting->offset) != RPKV_OK)
		return fail(RPKV_INVALID, "cannot use %s=%s: %s", setting->name, shown(text),
		            rpkv_errmsg());
	return RPKV_OK;
}

static int check_restriction(const struct restriction *restriction, const char *given)
{
	char value[PROPERTY_BYTES];

	if (given == NULL || restriction->accepted[0] == NULL)
		return RPKV_OK;
	for (size_t i = 0; i < COUNT_OF(restriction->accepted); i++)
		if (restriction->accepted[i] != NULL && trim(given, value) &&
		    strcasecmp(value, restriction->accepted[i]) == 0)
			return RPKV_OK;
	return fail(RPKV_INVALID, "kvbench does not implement %s=%s; remove it, or add -p %s=%s",
	            restriction->name, shown(given), restriction->name, restriction->accepted[0]);
}

static int check_counts(const struct workload *workload)
{
	if (workload->record_count == 0)
		return fail(RPKV_INVALID, "recordcount is 0 or not set; give --workload a, -P FILE "
		                          "or -p recordcount=N");
	if (workload->insert_start >= workload->record_count || workload->insert_count == 0 ||
	    workload->insert_start + workload->insert_count > workload->record_count)
		return fail(RPKV_INVALID,
		            "insertstart and insertcount must name one or more of the %" PRIu64
		            " records; change them, or raise recordcount",
		            workload->record_count);
	if (workload->thread_count == 0 || workload->thread_count > MAX_THREADS)
		return fail(RPKV_INVALID, "the number of threads must be from 1 to %d",
		            MAX_THREADS);
	if (workload->max_seconds > UINT32_MAX)
		return fail(RPKV_INVALID,
		            "maxexecutiontime is too long; give seconds, or 0 for no limit");
	return RPKV_OK;
}

static int check_records(const struct workload *workload)
{
	const bool constant = workload->field_length_distribution == DISTRIBUTION_CONSTANT;

	if (workload->zero_padding > MAX_ZERO_PADDING)
		return fail(RPKV_INVALID, "zeropadding may be at most %d", MAX_ZERO_PADDING);
	if (workload->field_count > RPKV_LARGEST_MAX_VALUE / max_u64(workload->field_length, 1))
		return fail(RPKV_INVALID, "a record would be over 64 MiB, the largest value; lower "
		                          "fieldcount or fieldlength");
	if (!constant && workload->min_field_length > workload->field_length)
		return fail(RPKV_INVALID, "minfieldlength is above fieldlength; lower it");
	if (!constant && workload->data_integrity)
		return fail(RPKV_INVALID, "dataintegrity needs fieldlengthdistribution=constant");
	if (workload->verify && workload->data_integrity)
		return fail(RPKV_INVALID,
		            "--verify and dataintegrity each write their own values; drop one");
	if (workload->verify && workload_record_bytes(workload) < MIN_STAMPED_BYTES)
		return fail(RPKV_INVALID,
		            "--verify needs records of %d bytes or more; raise fieldlength",
		            MIN_STAMPED_BYTES);
	return RPKV_OK;
}

double workload_exponential_mean(const struct workload *workload)
{
	return workload->exponential_fraction / -log1p(-workload->exponential_percentile / 100);
}

static int check_run(const struct workload *workload)
{
	double total_weight = 0;

	for (size_t i = 0; i < OPERATION_KINDS; i++)
		total_weight += workload->weights[i];
	if (workload->min_scan_length > workload->max_scan_length)
		return fail(RPKV_INVALID, "minscanlength is above maxscanlength; lower it");
	if (total_weight <= 0)
		return fail(RPKV_INVALID,
		            "every proportion is 0; raise one, such as readproportion");
	if (workload->operation_count == 0 && workload->max_seconds == 0)
		return fail(RPKV_INVALID,
		            "the run would never end; set operationcount or maxexecutiontime");
	if (workload->exponential_percentile <= 0 || workload->exponential_percentile >= 100 ||
	    workload->exponential_fraction <= 0)
		return fail(RPKV_INVALID, "exponential.percentile must lie between 0 and 100, and "
		                          "exponential.frac above 0");
	if (workload->request_distribution == DISTRIBUTION_EXPONENTIAL &&
	    workload_exponential_mean(workload) > MAX_EXPONENTIAL_MEAN)
		return fail(RPKV_INVALID,
		            "nearly every draw would lie beyond the records; "
		            "raise exponential.percentile, or lower exponential.frac");
	return RPKV_OK;
}

int workload_read(struct workload *workload, const struct properties *properties, enum phase phase)
{
	int status = RPKV_OK;

	*workload = (struct workload){.phase = phase};
	for (size_t i = 0; i < COUNT_OF(restrictions) && status == RPKV_OK; i++)
		status = check_restriction(&restrictions[i],
		                           properties_get(properties, restrictions[i].name));
	for (size_t i = 0; i < COUNT_OF(settings) && status == RPKV_OK; i++)
		status = apply_setting(workload, &settings[i],
		                       properties_get(properties, settings[i].name));
	if (properties_get(properties, "insertcount") == NULL &&
	    workload->insert_start < workload->record_count)
		workload->insert_count = workload->record_count - workload->insert_start;
	if (status == RPKV_OK)
		status = check_counts(workload);
	/* A length that passes the checks, until workload_load_lengths knows the real ones. */
	if (workload->field_length_distribution == DISTRIBUTION_HISTOGRAM)
		workload->field_length = workload->min_field_length = MIN_STAMPED_BYTES;
	if (status == RPKV_OK)
		status = check_records(workload);
	return status == RPKV_OK && phase == PHASE_RUN ? check_run(workload) : status;
}

int workload_load_lengths(struct workload *workload)
{
	if (workload->field_length_distribution != DISTRIBUTION_HISTOGRAM)
		return RPKV_OK;

	const int status = length_histogram_load(&workload->lengths, workload->lengths_path);

	workload->field_length = workload->lengths.longest;
	workload->min_field_length = 0;
	return status == RPKV_OK ? check_records(workload) : status;
}
