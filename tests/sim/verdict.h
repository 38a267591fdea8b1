/* The first broken promise of a history. Recorded, not asserted, since some tests want one. */
#ifndef TESTS_SIM_VERDICT_H
#define TESTS_SIM_VERDICT_H

#include <stdbool.h>

void verdict_clear(void);

/* Returns `holds`. */
__attribute__((format(printf, 2, 3))) bool expect(bool holds, const char *format, ...);

/* Adds to the text of a failure. */
__attribute__((format(printf, 1, 2))) void verdict_explain(const char *format, ...);

bool verdict_failed(void);
const char *verdict_text(void);

#endif
