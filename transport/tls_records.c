#include "transport/tls_records.h"

#include "kv/base/bytes.h"
#include "kv/base/error.h"

/* A record is a header, then encrypted its content, the content's type and zeros, then a tag. */
#define HEADER_BYTES SSL3_RT_HEADER_LENGTH
#define MOST_CONTENT_BYTES SSL3_RT_MAX_PLAIN_LENGTH
#define TAG_BYTES 16

/* OpenSSL's AES-GCM takes longer to set up than libsodium's, and is the faster beyond this. */
#define SHORT_RECORD_BYTES KIB

/* A message is a type, a length of three bytes, and a body. The longest is a session ticket. */
#define MESSAGE_HEADER_BYTES 4
#define MOST_BODY_BYTES (129 * KIB)

int tls_records_open(struct tls_records *records, const struct cipher_suite *suite,
                     const struct traffic_secrets *secrets, bool is_server)
{
	const struct traffic_secret *own = is_server ? &secrets->server : &secrets->client;
	const struct traffic_secret *peers = is_server ? &secrets->client : &secrets->server;

	*records = (struct tls_records){.is_server = is_server};

	const int status = traffic_key_open(&records->sealing, suite, own, true);

	return status == RPKV_OK ? traffic_key_open(&records->opening, suite, peers, false)
	                         : status;
}

void tls_records_free(struct tls_records *records)
{
	traffic_key_free(&records->sealing);
	traffic_key_free(&records->opening);
	buffer_free(&records->messages);
}

static bool transform_short(const struct traffic_key *key, const uint8_t *nonce, uint8_t *record,
                            size_t length, bool encrypts)
{
	uint8_t *text = record + HEADER_BYTES;

	if (encrypts)
		return crypto_aead_aes256gcm_encrypt_afternm(text, NULL, text, length, record,
		                                             HEADER_BYTES, NULL, nonce,
		                                             &key->short_cipher) == 0;
	return crypto_aead_aes256gcm_decrypt_afternm(text, NULL, NULL, text, length + TAG_BYTES,
	                                             record, HEADER_BYTES, nonce,
	                                             &key->short_cipher) == 0;
}

static bool transform_any(const struct traffic_key *key, const uint8_t *nonce, uint8_t *record,
                          size_t length, bool encrypts)
{
	uint8_t *text = record + HEADER_BYTES;
	OSSL_PARAM tag[] = {
		OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, text + length, TAG_BYTES),
		OSSL_PARAM_END,
	};
	int count = 0;

	return EVP_CipherInit_ex2(key->cipher, NULL, NULL, nonce, encrypts,
	                          encrypts ? NULL : tag) == 1 &&
	       EVP_CipherUpdate(key->cipher, NULL, &count, record, HEADER_BYTES) == 1 &&
	       EVP_CipherUpdate(key->cipher, text, &count, text, (int)length) == 1 &&
	       EVP_CipherFinal_ex(key->cipher, text + length, &count) == 1 &&
	       (!encrypts || EVP_CIPHER_CTX_get_params(key->cipher, tag) == 1);
}

/*
 * Encrypts or decrypts in place the `length` bytes behind the header. The sequence number goes into
 * the nonce, so no nonce repeats, and a record that is replayed or out of order fails its tag.
 */
static bool transform(struct traffic_key *key, uint8_t *record, size_t length, bool encrypts)
{
	const uint64_t sequence = key->sequence++;
	uint8_t nonce[NONCE_BYTES];

	memcpy(nonce, key->iv, sizeof(nonce));
	for (size_t i = 0; i < sizeof(sequence); i++)
		nonce[NONCE_BYTES - 1 - i] ^= (uint8_t)(sequence >> (8 * i));
	return key->has_short_cipher && length <= SHORT_RECORD_BYTES
	               ? transform_short(key, nonce, record, length, encrypts)
	               : transform_any(key, nonce, record, length, encrypts);
}

static int seal(struct tls_records *records, uint8_t type, const uint8_t *content, size_t length,
                struct buffer *output)
{
	const size_t sealed = length + 1 + TAG_BYTES;
	const uint8_t header[HEADER_BYTES] = {SSL3_RT_APPLICATION_DATA, TLS1_2_VERSION_MAJOR,
	                                      TLS1_2_VERSION_MINOR, (uint8_t)(sealed >> 8),
	                                      (uint8_t)sealed};
	uint8_t *record = buffer_reserve(output, HEADER_BYTES + sealed);

	if (record == NULL)
		return RPKV_IO;
	memcpy(record, header, HEADER_BYTES);
	memcpy(record + HEADER_BYTES, content, length);
	record[HEADER_BYTES + length] = type;
	if (!transform(&records->sealing, record, length + 1, true))
		return fail(RPKV_IO, "TLS failed: %s", openssl_reason());
	/* Only now, so that no failure leaves clear text among what is to be sent. */
	buffer_commit(output, HEADER_BYTES + sealed);
	return RPKV_OK;
}

/* The message still goes under the old key. */
static int update_own_key(struct tls_records *records, struct buffer *output)
{
	const uint8_t message[] = {SSL3_MT_KEY_UPDATE, 0, 0, 1, SSL_KEY_UPDATE_NOT_REQUESTED};
	const int status = seal(records, SSL3_RT_HANDSHAKE, message, sizeof(message), output);

	records->owes_key_update = false;
	return status == RPKV_OK ? traffic_key_update(&records->sealing) : status;
}

int tls_records_write(struct tls_records *records, const void *bytes, size_t length,
                      struct buffer *output)
{
	int status = RPKV_OK;

	for (size_t done = 0; done < length && status == RPKV_OK; done += MOST_CONTENT_BYTES) {
		if (records->owes_key_update || records->sealing.sequence >= RECORDS_PER_KEY)
			status = update_own_key(records, output);
		if (status == RPKV_OK)
			status = seal(records, SSL3_RT_APPLICATION_DATA,
			              (const uint8_t *)bytes + done,
			              min_u64(length - done, MOST_CONTENT_BYTES), output);
	}
	return status;
}

int tls_records_write_alert(struct tls_records *records, int alert, struct buffer *output)
{
	const uint8_t content[] = {alert == SSL_AD_CLOSE_NOTIFY ? SSL3_AL_WARNING : SSL3_AL_FATAL,
	                           (uint8_t)alert};

	return seal(records, SSL3_RT_ALERT, content, sizeof(content), output);
}

static int refuse(struct tls_records *records, int alert)
{
	records->alert = alert;
	return RPKV_IO;
}

static int take_alert(struct tls_records *records, const uint8_t *content, size_t length)
{
	if (length != 2)
		return refuse(records, SSL_AD_DECODE_ERROR);
	records->has_ended = content[1] == SSL_AD_CLOSE_NOTIFY;
	if (records->has_ended || content[1] == SSL_AD_USER_CANCELLED)
		return RPKV_OK;
	records->alert_came = true;
	return refuse(records, content[1]);
}

static int take_key_update(struct tls_records *records, const uint8_t *body, size_t length)
{
	if (length != 1)
		return refuse(records, SSL_AD_DECODE_ERROR);
	if (body[0] > SSL_KEY_UPDATE_REQUESTED)
		return refuse(records, SSL_AD_ILLEGAL_PARAMETER);
	/* What follows it must come under the new key, and so in another record. */
	if (buffer_length(&records->messages) > 0)
		return refuse(records, SSL_AD_UNEXPECTED_MESSAGE);
	records->owes_key_update |= body[0] == SSL_KEY_UPDATE_REQUESTED;
	return traffic_key_update(&records->opening) == RPKV_OK
	               ? RPKV_OK
	               : refuse(records, SSL_AD_INTERNAL_ERROR);
}

/* A proxy in front of a server may send session tickets. Nothing is resumed, so they are dropped.
 */
static int take_messages(struct tls_records *records, const uint8_t *content, size_t length)
{
	struct buffer *messages = &records->messages;

	if (length == 0)
		return refuse(records, SSL_AD_UNEXPECTED_MESSAGE);
	if (buffer_append(messages, content, length) != RPKV_OK)
		return refuse(records, SSL_AD_INTERNAL_ERROR);
	while (buffer_length(messages) >= MESSAGE_HEADER_BYTES) {
		const uint8_t *message = buffer_data(messages);
		const size_t body = (size_t)message[1] << 16 | (size_t)message[2] << 8 | message[3];
		const bool is_ticket =
			message[0] == SSL3_MT_NEWSESSION_TICKET && !records->is_server;

		if (!is_ticket && message[0] != SSL3_MT_KEY_UPDATE)
			return refuse(records, SSL_AD_UNEXPECTED_MESSAGE);
		if (body > (is_ticket ? MOST_BODY_BYTES : 1))
			return refuse(records, SSL_AD_DECODE_ERROR);
		if (buffer_length(messages) < MESSAGE_HEADER_BYTES + body)
			break;
		buffer_consume(messages, MESSAGE_HEADER_BYTES + body);
		if (!is_ticket)
			return take_key_update(records, message + MESSAGE_HEADER_BYTES, body);
	}
	return RPKV_OK;
}

/* `text` is what a record held. Data stays where it is, for tls_records_read. */
static int take_content(struct tls_records *records, const uint8_t *text, size_t length)
{
	while (length > 0 && text[length - 1] == 0)
		length--;
	if (length == 0)
		return refuse(records, SSL_AD_UNEXPECTED_MESSAGE);

	const uint8_t type = text[--length];

	if (type == SSL3_RT_HANDSHAKE)
		return take_messages(records, text, length);
	if (buffer_length(&records->messages) > 0)
		return refuse(records, SSL_AD_UNEXPECTED_MESSAGE);
	if (type == SSL3_RT_ALERT)
		return take_alert(records, text, length);
	if (type != SSL3_RT_APPLICATION_DATA)
		return refuse(records, SSL_AD_UNEXPECTED_MESSAGE);
	records->readable = length;
	return RPKV_OK;
}

static int open_record(struct tls_records *records, struct buffer *input)
{
	if (records->has_ended || buffer_length(input) < HEADER_BYTES)
		return RPKV_AGAIN;

	uint8_t *record = buffer_data(input);
	const size_t sealed = (size_t)record[3] << 8 | record[4];

	if (record[0] != SSL3_RT_APPLICATION_DATA)
		return refuse(records, SSL_AD_UNEXPECTED_MESSAGE);
	if (sealed > MOST_CONTENT_BYTES + 1 + TAG_BYTES)
		return refuse(records, SSL_AD_RECORD_OVERFLOW);
	if (buffer_length(input) < HEADER_BYTES + sealed)
		return RPKV_AGAIN;
	if (sealed <= TAG_BYTES || !transform(&records->opening, record, sealed - TAG_BYTES, false))
		return refuse(records, SSL_AD_BAD_RECORD_MAC);

	const int status = take_content(records, record + HEADER_BYTES, sealed - TAG_BYTES);

	buffer_consume(input, HEADER_BYTES);
	records->trailer = sealed - records->readable;
	return status;
}

int tls_records_read(struct tls_records *records, struct buffer *input, void *bytes,
                     size_t capacity, size_t *count)
{
	const int status = records->readable > 0 ? RPKV_OK : open_record(records, input);

	*count = 0;
	if (status != RPKV_OK)
		return status;
	*count = min_u64(records->readable, capacity);
	memcpy(bytes, buffer_data(input), *count);
	records->readable -= *count;
	buffer_consume(input, *count + (records->readable == 0 ? records->trailer : 0));
	return RPKV_OK;
}
