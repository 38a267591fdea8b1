/* A workload file for kvbench: the syntax of its properties, and their meaning in both phases. */
#include <stdlib.h>

#include "tests/fuzz/fuzz.h"
#include "tools/kvbench/ycsb/workload.h"

const unsigned fuzz_usual_runs = 10000;

static void read_phase(const struct properties *properties, enum phase phase)
{
	struct workload workload;
	const int status = workload_read(&workload, properties, phase);

	require(status == RPKV_OK || status == RPKV_INVALID);
	if (status != RPKV_OK)
		return;
	require(workload.thread_count > 0 && workload.zero_padding <= MAX_ZERO_PADDING);
	require(workload.percentiles.count <= MAX_PERCENTILES);
	require(workload_record_bytes(&workload) <= RPKV_LARGEST_MAX_VALUE);
	require(memchr(workload.field_prefix, '\0', sizeof(workload.field_prefix)) != NULL);
	for (size_t i = 0; i < OPERATION_KINDS; i++)
		require(workload.weights[i] >= 0);
}

void fuzz_one(struct input input)
{
	char *text = input_text(input);
	struct properties properties = {0};

	if (properties_parse(&properties, text) == RPKV_OK) {
		read_phase(&properties, PHASE_LOAD);
		read_phase(&properties, PHASE_RUN);
	}
	properties_assign(&properties, text);
	properties_free(&properties);
	free(text);
}

void fuzz_make_seeds(void)
{
	seed_text("\xef\xbb\xbf# a\\\n! b\r\nx\\ y : \\u00e9\\ud83d\\ude00\\t\\\n  z\n");
	seed_text("recordcount=1000\noperationcount=1000\nreadproportion=0.5\n"
	          "updateproportion=.5\nrequestdistribution=zipfian\nthreadcount=2\n"
	          "workload=site.ycsb.workloads.CoreWorkload\n");
	seed_text("recordcount=9\ninsertstart=2\ninsertcount=3\nfieldcount=4\nfieldlength=50\n"
	          "minfieldlength=1\nfieldlengthdistribution=uniform\nfieldnameprefix=f\n"
	          "zeropadding=8\ninsertorder=ordered\ndataintegrity=false\n");
	seed_text("recordcount=9\nmaxexecutiontime=1\nrequestdistribution=hotspot\n"
	          "hotspotdatafraction=0.2\nhotspotopnfraction=8e-1\nexponential.frac=0.8\n"
	          "exponential.percentile=95\nhdrhistogram.percentiles=50,99.9\n");
}
