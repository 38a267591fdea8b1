/* The keys of TLS 1.3's records, from the secrets that a handshake leaves (RFC 8446, section 7). */
#ifndef TRANSPORT_AUTH_TRAFFIC_KEYS_H
#define TRANSPORT_AUTH_TRAFFIC_KEYS_H

#include <sodium.h>
#include <stdbool.h>
#include <stdint.h>

#include "transport/auth/openssl.h"

#define NONCE_BYTES 12
#define AES_256_GCM_SHA384 0x1302

struct traffic_secret {
	size_t length; /* 0 until the handshake has made it */
	uint8_t bytes[EVP_MAX_MD_SIZE];
};

struct traffic_secrets {
	struct traffic_secret client;
	struct traffic_secret server;
};

/* A key log callback. It fills in the struct traffic_secrets that is the connection's app data. */
void traffic_secrets_note(const SSL *ssl, const char *line);

/* For one direction. Zeroed, it can be freed. */
struct traffic_key {
	EVP_CIPHER_CTX *cipher;
	bool has_short_cipher;
	crypto_aead_aes256gcm_state short_cipher; /* the same key, for short records */
	uint8_t iv[NONCE_BYTES];
	uint64_t sequence; /* of the next record */
	const struct cipher_suite *suite;
	struct traffic_secret secret;
};

/* By its number in the protocol. NULL for all but the three usual ones of TLS 1.3. */
const struct cipher_suite *cipher_suite_find(uint16_t number);

int traffic_key_open(struct traffic_key *key, const struct cipher_suite *suite,
                     const struct traffic_secret *secret, bool encrypts);

/* Goes on to the key that follows a KeyUpdate. */
int traffic_key_update(struct traffic_key *key);

void traffic_key_free(struct traffic_key *key);

#endif
