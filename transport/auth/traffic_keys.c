#include "transport/auth/traffic_keys.h"

#include "kv/base/bytes.h"
#include "kv/base/error.h"
#include "transport/auth/libsodium.h"

#define KEEP_DIRECTION (-1)

struct cipher_suite {
	uint16_t number;
	char cipher[24];
	char digest[8];
	size_t key_bytes;
};

static const struct cipher_suite suites[] = {
	{0x1301, "AES-128-GCM", "SHA256", 16},
	{AES_256_GCM_SHA384, "AES-256-GCM", "SHA384", 32},
	{0x1303, "ChaCha20-Poly1305", "SHA256", 32},
};

const struct cipher_suite *cipher_suite_find(uint16_t number)
{
	for (size_t i = 0; i < COUNT_OF(suites); i++)
		if (suites[i].number == number)
			return &suites[i];
	return NULL;
}

/* A line is a label, the client's random bytes and a secret, the last two in hex. */
static void note_if_labelled(const char *line, const char *label, struct traffic_secret *secret)
{
	if (strncmp(line, label, strlen(label)) != 0)
		return;

	const char *hex = strrchr(line, ' ') + 1;

	if (sodium_hex2bin(secret->bytes, sizeof(secret->bytes), hex, strlen(hex), NULL,
	                   &secret->length, NULL) != 0)
		secret->length = 0;
}

void traffic_secrets_note(const SSL *ssl, const char *line)
{
	struct traffic_secrets *secrets = SSL_get_app_data(ssl);

	note_if_labelled(line, "CLIENT_TRAFFIC_SECRET_0 ", &secrets->client);
	note_if_labelled(line, "SERVER_TRAFFIC_SECRET_0 ", &secrets->server);
}

/* HKDF-Expand-Label. `target` may be the secret itself. */
static bool expand(struct traffic_key *key, const char *label, uint8_t *target, size_t length)
{
	struct cipher_suite suite = *key->suite;
	int mode = EVP_KDF_HKDF_MODE_EXPAND_ONLY;
	char prefix[] = "tls13 ";
	char own_label[16];

	snprintf(own_label, sizeof(own_label), "%s", label);

	const OSSL_PARAM parameters[] = {
		OSSL_PARAM_int(OSSL_KDF_PARAM_MODE, &mode),
		OSSL_PARAM_utf8_string(OSSL_KDF_PARAM_DIGEST, suite.digest, strlen(suite.digest)),
		OSSL_PARAM_octet_string(OSSL_KDF_PARAM_KEY, key->secret.bytes, key->secret.length),
		OSSL_PARAM_octet_string(OSSL_KDF_PARAM_PREFIX, prefix, strlen(prefix)),
		OSSL_PARAM_octet_string(OSSL_KDF_PARAM_LABEL, own_label, strlen(own_label)),
		OSSL_PARAM_END,
	};
	EVP_KDF *function = EVP_KDF_fetch(NULL, OSSL_KDF_NAME_TLS1_3_KDF, NULL);
	EVP_KDF_CTX *context = EVP_KDF_CTX_new(function);
	const bool is_derived =
		context != NULL && EVP_KDF_derive(context, target, length, parameters) == 1;

	EVP_KDF_CTX_free(context);
	EVP_KDF_free(function);
	return is_derived;
}

static bool derive(struct traffic_key *key, const EVP_CIPHER *cipher, int direction)
{
	uint8_t bytes[EVP_MAX_KEY_LENGTH];
	const bool is_derived =
		expand(key, "key", bytes, key->suite->key_bytes) &&
		expand(key, "iv", key->iv, sizeof(key->iv)) &&
		EVP_CipherInit_ex2(key->cipher, cipher, bytes, NULL, direction, NULL) == 1;

	/* libsodium has no other key size, and needs the CPU's AES instructions. */
	key->has_short_cipher = is_derived && key->suite->number == AES_256_GCM_SHA384 &&
	                        libsodium_start() && crypto_aead_aes256gcm_is_available() &&
	                        crypto_aead_aes256gcm_beforenm(&key->short_cipher, bytes) == 0;
	sodium_memzero(bytes, sizeof(bytes));
	key->sequence = 0;
	return is_derived;
}

static int fail_to_derive(void)
{
	return fail(RPKV_IO, "cannot derive a TLS key: %s", openssl_reason());
}

int traffic_key_open(struct traffic_key *key, const struct cipher_suite *suite,
                     const struct traffic_secret *secret, bool encrypts)
{
	EVP_CIPHER *cipher = EVP_CIPHER_fetch(NULL, suite->cipher, NULL);

	*key = (struct traffic_key){
		.cipher = EVP_CIPHER_CTX_new(), .suite = suite, .secret = *secret};

	const bool is_ready =
		cipher != NULL && key->cipher != NULL && derive(key, cipher, encrypts);

	EVP_CIPHER_free(cipher);
	return is_ready ? RPKV_OK : fail_to_derive();
}

int traffic_key_update(struct traffic_key *key)
{
	return expand(key, "traffic upd", key->secret.bytes, key->secret.length) &&
	                       derive(key, NULL, KEEP_DIRECTION)
	               ? RPKV_OK
	               : fail_to_derive();
}

void traffic_key_free(struct traffic_key *key)
{
	if (key->cipher != NULL)
		EVP_CIPHER_CTX_free(key->cipher);
	sodium_memzero(key, sizeof(*key));
}
