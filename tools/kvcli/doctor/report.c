/* The form of the doctor's report. */
#include <stdarg.h>

#include "kv/base/bytes.h"
#include "kv/base/text.h"
#include "tools/kvcli/doctor/doctor.h"

#define LINE_BYTES 2048

__attribute__((format(printf, 3, 0))) static void
print_line(const struct doctor *doctor, const char *lead, const char *format, va_list arguments)
{
	char line[LINE_BYTES];
	char escaped[4 * LINE_BYTES + 4];

	vsnprintf(line, sizeof(line), format, arguments);
	fprintf(doctor->out, "%s%s\n", lead, escape_line(line, escaped, sizeof(escaped)));
}

#define DEFINE_LINE(name, lead)                                                                    \
	void name(const struct doctor *doctor, const char *format, ...)                            \
	{                                                                                          \
		va_list arguments;                                                                 \
                                                                                                   \
		va_start(arguments, format);                                                       \
		print_line(doctor, lead, format, arguments);                                       \
		va_end(arguments);                                                                 \
	}

DEFINE_LINE(doctor_heading, "\n")
DEFINE_LINE(doctor_ok, "  ok      ")
DEFINE_LINE(doctor_note, "  note    ")
DEFINE_LINE(doctor_lack, "  lack    ")
DEFINE_LINE(doctor_remedy, "  remedy  ")

char *doctor_format_size(uint64_t bytes, char text[SIZE_TEXT_BYTES])
{
	static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
	double amount = (double)bytes;
	size_t unit = 0;

	for (; amount >= KIB && unit + 1 < COUNT_OF(units); unit++)
		amount /= KIB;
	snprintf(text, SIZE_TEXT_BYTES, "%.4g %s", amount, units[unit]);
	return text;
}
