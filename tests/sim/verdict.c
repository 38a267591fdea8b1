#include "tests/sim/verdict.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static char text[2048];

void verdict_clear(void)
{
	text[0] = '\0';
}

bool expect(bool holds, const char *format, ...)
{
	va_list arguments;

	if (holds || verdict_failed())
		return holds;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	return false;
}

void verdict_explain(const char *format, ...)
{
	const size_t used = strlen(text);
	va_list arguments;

	if (!verdict_failed())
		return;
	va_start(arguments, format);
	vsnprintf(text + used, sizeof(text) - used, format, arguments);
	va_end(arguments);
}

bool verdict_failed(void)
{
	return text[0] != '\0';
}

const char *verdict_text(void)
{
	return text;
}
