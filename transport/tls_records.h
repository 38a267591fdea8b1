/*
 * TLS 1.3's records after the handshake (RFC 8446, section 5), under libraries' ciphers. This is
 * the part that kernel TLS takes over too. libssl spends three times the cipher's time on a short
 * record, which would halve the rate of lone requests.
 */
#ifndef TRANSPORT_TLS_RECORDS_H
#define TRANSPORT_TLS_RECORDS_H

#include "kv/base/buffer.h"
#include "transport/auth/traffic_keys.h"

/* The specification allows AES-GCM 2^24.5. */
#define RECORDS_PER_KEY ((uint64_t)1 << 24)

/* Zeroed, it can be freed. */
struct tls_records {
	struct traffic_key sealing;
	struct traffic_key opening;
	bool is_server;
	bool owes_key_update;
	bool has_ended; /* its input, by the peer's goodbye */
	int alert;      /* why a read failed: one that came, or else one to send */
	bool alert_came;
	size_t readable;        /* so much at the front of the input is decrypted data */
	size_t trailer;         /* and so much behind that belongs to the same record */
	struct buffer messages; /* of the handshake's protocol; they may span records */
};

int tls_records_open(struct tls_records *records, const struct cipher_suite *suite,
                     const struct traffic_secrets *secrets, bool is_server);
void tls_records_free(struct tls_records *records);

/* Appends the records that carry `bytes`. After a failure, nothing more may be sent. */
int tls_records_write(struct tls_records *records, const void *bytes, size_t length,
                      struct buffer *output);

/* `alert` is one of OpenSSL's SSL_AD_*. */
int tls_records_write_alert(struct tls_records *records, int alert, struct buffer *output);

/*
 * Takes data from one record. RPKV_AGAIN if the input lacks a whole one, or `has_ended`. Any other
 * failure is final, and leaves its cause in `alert`, not in the error text.
 */
int tls_records_read(struct tls_records *records, struct buffer *input, void *bytes,
                     size_t capacity, size_t *count);

#endif
