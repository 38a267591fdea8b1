#include "tests/support/tls_forger.h"

#include <endian.h>
#include <stdlib.h>

#include "kv/base/bytes.h"
#include "kv/base/rpkv_base.h"

void tls_forger_open(struct tls_forger *forger, bool reader_is_server)
{
	const struct traffic_secrets secrets = {{32, "the client's"}, {32, "the server's"}};
	/* Its short records go through libsodium, and its long ones through OpenSSL. */
	const struct cipher_suite *suite = cipher_suite_find(AES_256_GCM_SHA384);

	forger->wire = (struct buffer){0};
	if (openssl_load() != RPKV_OK ||
	    tls_records_open(&forger->writer, suite, &secrets, !reader_is_server) != RPKV_OK ||
	    tls_records_open(&forger->reader, suite, &secrets, reader_is_server) != RPKV_OK)
		abort();
}

void tls_forger_seal(struct tls_forger *forger, const void *text, size_t length)
{
	struct traffic_key *key = &forger->writer.sealing;
	const size_t sealed = length + 16;
	const uint8_t header[] = {23, 3, 3, (uint8_t)(sealed >> 8), (uint8_t)sealed};
	const uint64_t nonce_end = load_u64(key->iv + 4) ^ htobe64(key->sequence++);
	uint8_t *record = buffer_extend(&forger->wire, sizeof(header) + sealed);
	uint8_t nonce[NONCE_BYTES];
	int count = 0;

	if (record == NULL)
		abort();

	uint8_t *body = record + sizeof(header);
	OSSL_PARAM tag[] = {OSSL_PARAM_octet_string("tag", body + length, 16), OSSL_PARAM_END};

	memcpy(record, header, sizeof(header));
	copy_bytes(body, text, length);
	memcpy(nonce, key->iv, 4);
	memcpy(nonce + 4, &nonce_end, sizeof(nonce_end));
	if (!EVP_CipherInit_ex2(key->cipher, NULL, NULL, nonce, 1, NULL) ||
	    !EVP_CipherUpdate(key->cipher, NULL, &count, header, sizeof(header)) ||
	    !EVP_CipherUpdate(key->cipher, body, &count, body, (int)length) ||
	    !EVP_CipherFinal_ex(key->cipher, body, &count) ||
	    !EVP_CIPHER_CTX_get_params(key->cipher, tag))
		abort();
}

void tls_forger_close(struct tls_forger *forger)
{
	tls_records_free(&forger->writer);
	tls_records_free(&forger->reader);
	buffer_free(&forger->wire);
}
