/* TLS 1.3's records, from a peer that has the keys. A zero length begins bytes that it sends raw.
 */
#include "tests/fuzz/fuzz.h"
#include "tests/support/tls_forger.h"

const unsigned fuzz_usual_runs = 20000;

void fuzz_one(struct input input)
{
	struct tls_forger forger;
	uint8_t text[UINT8_MAX];
	uint8_t data[100];
	uint8_t length = 0;
	size_t sealed = 0;
	size_t delivered = 0;
	int status = RPKV_AGAIN;

	input_take(&input, &length, 1);
	tls_forger_open(&forger, length % 2 == 0);
	while (status == RPKV_AGAIN && input_take(&input, &length, 1) > 0) {
		const size_t count = input_take(&input, text, length > 0 ? length : sizeof(text));
		const struct traffic_key before = forger.reader.opening;

		if (length > 0)
			tls_forger_seal(&forger, text, count);
		else
			require(buffer_append(&forger.wire, text, count) == RPKV_OK);
		sealed += length > 0 ? count : 0;
		do {
			size_t taken = 0;

			status = tls_records_read(&forger.reader, &forger.wire, data, sizeof(data),
			                          &taken);
			delivered += taken;
		} while (status == RPKV_OK);
		if (memcmp(before.iv, forger.reader.opening.iv, sizeof(before.iv)) != 0)
			require(traffic_key_update(&forger.writer.sealing) == RPKV_OK);
	}
	require(delivered <= sealed);
	require(status == RPKV_AGAIN || forger.reader.alert != SSL_AD_CLOSE_NOTIFY);
	tls_forger_close(&forger);
}

void fuzz_make_seeds(void)
{
	static const char talk[] = "\1\7\4\0\0\2ab\26\5data\27\6\30\0\0\1\1\26\4a\27\0\0\3\1\0\25";

	seed_bytes(talk, sizeof(talk) - 1);
}
