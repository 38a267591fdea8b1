/* Records that have a right tag, but that libssl would never send. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "kv/base/bytes.h"
#include "kv/base/rpkv_base.h"
#include "tests/support/tls_forger.h"

#define TEXT(literal)                                                                              \
	{                                                                                          \
		literal, sizeof(literal) - 1                                                       \
	}
#define ACCEPTED (-1)

struct text {
	const char *bytes;
	size_t length;
};

static char data[32 * KIB];

/* The alert that the reader would send, or ACCEPTED with `data` filled in. */
static int read_all(struct tls_forger *forger, size_t *length)
{
	int status = RPKV_OK;

	*length = 0;
	for (size_t count = 0; status == RPKV_OK; *length += count)
		status = tls_records_read(&forger->reader, &forger->wire, data + *length,
		                          sizeof(data) - *length, &count);
	assert_false(forger->reader.alert_came);
	return status == RPKV_AGAIN ? ACCEPTED : forger->reader.alert;
}

static void each_is_judged_as_the_specification_says(void **state)
{
	/* The last byte that is not zero is the type: 21 an alert, 22 messages, 23 data. */
	static const struct {
		bool to_server;
		struct text records[2];
		int alert;
	} cases[] = {
		{true, {TEXT("\27"), TEXT("\27\0\0\0")}, ACCEPTED},
		{true, {TEXT("\1\132\25")}, ACCEPTED},
		{false, {TEXT("\4\0\26"), TEXT("\0\2ab\4\0\0\1c\26")}, ACCEPTED},
		{true, {TEXT("\4\0\0\1c\26")}, SSL_AD_UNEXPECTED_MESSAGE},
		{false, {TEXT("\4\0\0\2a\26"), TEXT("data\27")}, SSL_AD_UNEXPECTED_MESSAGE},
		{false, {TEXT("\4\377\377\377\26")}, SSL_AD_DECODE_ERROR},
		{false, {TEXT("\15\0\0\1a\26")}, SSL_AD_UNEXPECTED_MESSAGE},
		{true, {TEXT("\0\0\0")}, SSL_AD_UNEXPECTED_MESSAGE},
		{true, {TEXT("")}, SSL_AD_BAD_RECORD_MAC},
		{true, {TEXT("\26")}, SSL_AD_UNEXPECTED_MESSAGE},
		{true, {TEXT("\1\24")}, SSL_AD_UNEXPECTED_MESSAGE},
		{true, {TEXT("\1\25")}, SSL_AD_DECODE_ERROR},
		{true, {TEXT("\30\0\0\0\26")}, SSL_AD_DECODE_ERROR},
		{true, {TEXT("\30\0\0\2\26")}, SSL_AD_DECODE_ERROR},
		{true, {TEXT("\30\0\0\1\2\26")}, SSL_AD_ILLEGAL_PARAMETER},
		{true, {TEXT("\30\0\0\1\0\30\26")}, SSL_AD_UNEXPECTED_MESSAGE},
		{true,
	         {TEXT("\30\0\26"), TEXT("\0\1\0\26")},
	         SSL_AD_BAD_RECORD_MAC}, /* the old key */
	};
	struct tls_forger forger;
	size_t length = 0;

	(void)state;
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		tls_forger_open(&forger, cases[i].to_server);
		for (size_t j = 0; j < 2 && cases[i].records[j].bytes != NULL; j++)
			tls_forger_seal(&forger, cases[i].records[j].bytes,
			                cases[i].records[j].length);
		tls_forger_seal(&forger, "end\27", 4);

		const int alert = read_all(&forger, &length);

		if (alert != cases[i].alert || length != (alert == ACCEPTED ? 3 : 0))
			fail_msg("case %zu gave %d and %zu bytes", i, alert, length);
		tls_forger_close(&forger);
	}
}

static void a_record_that_is_too_long_is_refused_by_its_header(void **state)
{
	static uint8_t text[16 * KIB + 2];
	struct tls_forger forger;
	size_t length = 0;

	(void)state;
	memset(text, SSL3_RT_APPLICATION_DATA, sizeof(text));
	tls_forger_open(&forger, true);
	tls_forger_seal(&forger, text, sizeof(text) - 1);
	assert_int_equal(read_all(&forger, &length), ACCEPTED);
	assert_int_equal(length, 16 * KIB);
	tls_forger_seal(&forger, text, sizeof(text));
	buffer_truncate(&forger.wire, SSL3_RT_HEADER_LENGTH);
	assert_int_equal(read_all(&forger, &length), SSL_AD_RECORD_OVERFLOW);
	tls_forger_close(&forger);
}

static void a_worn_key_is_replaced(void **state)
{
	struct tls_forger forger;
	size_t length = 0;

	(void)state;
	tls_forger_open(&forger, true);
	forger.writer.sealing.sequence = forger.reader.opening.sequence = RECORDS_PER_KEY - 1;
	for (const char *letter = "abc"; *letter != '\0'; letter++)
		assert_int_equal(tls_records_write(&forger.writer, letter, 1, &forger.wire),
		                 RPKV_OK);
	assert_int_equal(read_all(&forger, &length), ACCEPTED);
	assert_int_equal(length, 3);
	assert_memory_equal(data, "abc", 3);
	assert_int_equal(forger.reader.opening.sequence, 2);
	tls_forger_close(&forger);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_is_judged_as_the_specification_says),
		cmocka_unit_test(a_record_that_is_too_long_is_refused_by_its_header),
		cmocka_unit_test(a_worn_key_is_replaced),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
