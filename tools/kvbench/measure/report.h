/* YCSB's text report, with what a reader needs to judge the figures. */
#ifndef TOOLS_KVBENCH_MEASURE_REPORT_H
#define TOOLS_KVBENCH_MEASURE_REPORT_H

#include <stdio.h>

#include "tools/kvbench/runner.h"

void report_print(FILE *out, const struct store_settings *settings, const struct workload *workload,
                  const struct run_result *result);
void report_print_json(FILE *out, const struct store_settings *settings,
                       const struct workload *workload, const struct run_result *result);

#endif
