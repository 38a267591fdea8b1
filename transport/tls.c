#include "transport/tls.h"

#include <pthread.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "kv/base/buffer.h"
#include "kv/base/bytes.h"
#include "kv/base/error.h"
#include "transport/auth/openssl.h"
#include "transport/socket.h"
#include "transport/tls_failure.h"
#include "transport/tls_records.h"

/* So much is encrypted for one system call. */
#define SEND_BYTES (64 * KIB)
#define KEPT_BYTES (16 * KIB)

struct tls {
	SSL *ssl; /* NULL once `records` has taken over */
	struct tls_records records;
	struct traffic_secrets secrets; /* until then */
	int fd;
	bool is_server;
	bool has_more;       /* for a receive, even if the socket has nothing */
	bool has_ended;      /* its input */
	bool owes_last_byte; /* see tls_send */
	int failure;         /* of TLS itself, which is final */
	bool is_streaming;   /* the last look at the socket brought much */
	struct buffer unread;
	struct buffer unsent;
};

/* OpenSSL's own sockets raise SIGPIPE, and want a write that was cut short repeated exactly. */
static int take_output(BIO *bio, const char *bytes, int length)
{
	struct tls *tls = BIO_get_data(bio);

	return buffer_append(&tls->unsent, bytes, (size_t)length) == RPKV_OK ? length : -1;
}

/* Also at the end of the input it only lacks more, or OpenSSL would not send what is still owed. */
static int give_input(BIO *bio, char *bytes, int capacity)
{
	struct tls *tls = BIO_get_data(bio);
	const size_t count = min_u64(buffer_length(&tls->unread), (size_t)capacity);

	if (count == 0) {
		BIO_set_retry_read(bio);
		return -1;
	}
	memcpy(bytes, buffer_data(&tls->unread), count);
	buffer_consume(&tls->unread, count);
	return (int)count;
}

static long take_order(BIO *bio, int order, long number, void *pointer)
{
	(void)bio, (void)number, (void)pointer;
	return order == BIO_CTRL_FLUSH;
}

static BIO_METHOD *method;

static void make_method(void)
{
	method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "rpkv");
	if (method == NULL)
		return;
	BIO_meth_set_write(method, take_output);
	BIO_meth_set_read(method, give_input);
	BIO_meth_set_ctrl(method, take_order);
}

static int open_on(int fd, SSL_CTX *context, struct tls **opened)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct tls *tls = calloc(1, sizeof(*tls));
	BIO *bio = NULL;

	pthread_once(&once, make_method);
	if (tls == NULL || method == NULL || (tls->ssl = SSL_new(context)) == NULL ||
	    SSL_set_app_data(tls->ssl, &tls->secrets) != 1 || (bio = BIO_new(method)) == NULL) {
		tls_free(tls);
		return fail_memory();
	}
	tls->fd = fd;
	BIO_set_data(bio, tls);
	BIO_set_init(bio, 1);
	SSL_set_bio(tls->ssl, bio, bio);
	*opened = tls;
	return RPKV_OK;
}

int tls_open_as_server(int fd, struct gate *gate, struct tls **tls)
{
	const int status = open_on(fd, gate_borrow_certificates(gate), tls);

	gate_return_certificates(gate);
	if (status != RPKV_OK)
		return status;
	(*tls)->is_server = true;
	SSL_set_accept_state((*tls)->ssl);
	return RPKV_OK;
}

int tls_open_as_client(int fd, SSL_CTX *certificates, const char *host, struct tls **tls)
{
	char name[256];
	const int status = open_on(fd, certificates, tls);

	if (status != RPKV_OK)
		return status;

	SSL *ssl = (*tls)->ssl;

	SSL_set_connect_state(ssl);
	/* Without an IPv6 address's zone, which no certificate has. */
	snprintf(name, sizeof(name), "%.*s", (int)strcspn(host, "%"), host);
	if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), name) == 1 ||
	    (SSL_set1_host(ssl, name) == 1 && SSL_set_tlsext_host_name(ssl, name) == 1))
		return RPKV_OK;
	return fail(RPKV_INVALID, "no certificate can name that host; give its name or address");
}

static int flush(struct tls *tls)
{
	size_t sent = 0;
	const int status =
		socket_send(tls->fd, buffer_data(&tls->unsent), buffer_length(&tls->unsent), &sent);

	buffer_consume(&tls->unsent, sent);
	if (buffer_length(&tls->unsent) == 0 && tls->unsent.capacity > KEPT_BYTES)
		buffer_free(&tls->unsent);
	return status;
}

/* Here, so that a loop which polls an idle link does not go through OpenSSL each time. */
static int fill(struct tls *tls)
{
	size_t received = 0;

	if (!tls->is_streaming && tls->unread.capacity > KEPT_BYTES &&
	    buffer_length(&tls->unread) == 0)
		buffer_free(&tls->unread);

	const size_t capacity = tls->is_streaming ? SEND_BYTES : KEPT_BYTES / 2;
	uint8_t *room = buffer_reserve(&tls->unread, capacity);
	const int status =
		room != NULL ? socket_receive(tls->fd, room, capacity, &received) : RPKV_IO;

	buffer_commit(&tls->unread, received);
	tls->is_streaming = received > KEPT_BYTES / 4;
	tls->has_ended = status != RPKV_OK;
	return status;
}

static int explain(const struct tls *tls, int reason, const char *words)
{
	const long verdict = tls->ssl != NULL ? SSL_get_verify_result(tls->ssl) : X509_V_OK;

	return tls_explain(tls->is_server, verdict, reason, words);
}

/* What follows a goodbye means nothing, and must not pile up. */
static int fail_as_closed(struct tls *tls)
{
	buffer_clear(&tls->unread);
	return fail(RPKV_IO, "the peer closed the connection");
}

/* A cipher's own errors may lie in front of it. */
static int take_libssl_reason(void)
{
	unsigned long error = ERR_get_error();

	while (error != 0 && ERR_GET_LIB(error) != ERR_LIB_SSL)
		error = ERR_get_error();
	return ERR_GET_REASON(error);
}

/* For a call of OpenSSL's that did not succeed. RPKV_AGAIN if it only lacks input. */
static int judge_call(struct tls *tls, int result)
{
	const int error = SSL_get_error(tls->ssl, result);

	if (error == SSL_ERROR_WANT_READ)
		return RPKV_AGAIN;
	if (error == SSL_ERROR_ZERO_RETURN)
		return fail_as_closed(tls);
	/* It has an alert for the peer, who can then name the cause too. */
	flush(tls);

	const char *words = openssl_reason();

	tls->failure = explain(tls, take_libssl_reason(), words);
	ERR_clear_error();
	return tls->failure;
}

/* For a tls_records_read that failed. */
static int judge_record(struct tls *tls)
{
	const int alert = tls->records.alert;
	const int reason = SSL_AD_REASON_OFFSET + alert;
	const char *words = ERR_reason_error_string(ERR_PACK(ERR_LIB_SSL, 0, reason));

	if (tls->records.alert_came) {
		tls->failure = explain(tls, reason, words != NULL ? words : "an unknown alert");
	} else {
		tls_records_write_alert(&tls->records, alert, &tls->unsent);
		flush(tls);
		/* Not RPKV_IO, which a server takes for a client that has merely left. */
		tls->failure =
			fail(RPKV_UNSUPPORTED,
		             "a TLS record is refused (%s); check what lies between the two sides",
		             SSL_alert_desc_string_long(alert));
	}
	ERR_clear_error();
	return tls->failure;
}

static bool holds_input(const struct tls *tls)
{
	return buffer_length(&tls->unread) > 0 || (tls->ssl != NULL && SSL_has_pending(tls->ssl));
}

/*
 * libssl keeps TLS 1.2, rare suites, and peers that ask for short records. It neither reads ahead
 * nor sends tickets, so under the new keys no record has gone through it in either direction.
 */
static int take_over_records(struct tls *tls)
{
	const struct cipher_suite *suite =
		cipher_suite_find(SSL_CIPHER_get_protocol_id(SSL_get_current_cipher(tls->ssl)));
	const uint8_t limit = SSL_SESSION_get_max_fragment_length(SSL_get_session(tls->ssl));
	int status = RPKV_OK;

	if (suite != NULL && tls->secrets.client.length > 0 && tls->secrets.server.length > 0 &&
	    (limit < TLSEXT_max_fragment_length_512 || limit > TLSEXT_max_fragment_length_4096)) {
		status = tls_records_open(&tls->records, suite, &tls->secrets, tls->is_server);
		SSL_free(tls->ssl);
		tls->ssl = NULL;
	}
	sodium_memzero(&tls->secrets, sizeof(tls->secrets));
	tls->failure = status;
	return status;
}

int tls_handshake(struct tls *tls)
{
	int status = buffer_length(&tls->unread) > 0 ? RPKV_OK : fill(tls);
	int result = 0;

	ERR_clear_error();
	if (status == RPKV_OK && (result = SSL_do_handshake(tls->ssl)) != 1)
		status = judge_call(tls, result);
	if (status == RPKV_OK || status == RPKV_AGAIN)
		status = flush(tls);
	if (status == RPKV_IO && !tls->is_server)
		return fail(status, "%s; check that a tls:// listener is there", rpkv_errmsg());
	tls->has_more = result == 1 && holds_input(tls);
	if (status != RPKV_OK)
		return status;
	if (result == 1 && !tls_has_unsent(tls))
		return take_over_records(tls);
	error_set_static("the TLS handshake has not ended; check the address and any firewall");
	return RPKV_AGAIN;
}

static int encrypt_all(struct tls *tls, const uint8_t *bytes, size_t length)
{
	size_t taken = 0;

	if (tls->ssl == NULL)
		tls->failure = tls_records_write(&tls->records, bytes, length, &tls->unsent);
	else if (SSL_write_ex(tls->ssl, bytes, length, &taken) != 1)
		tls->failure = fail(RPKV_IO, "TLS failed: %s", openssl_reason());
	return tls->failure;
}

/* RPKV_AGAIN if it lacks input. */
static int decrypt_some(struct tls *tls, uint8_t *bytes, size_t capacity, size_t *count)
{
	if (tls->ssl != NULL) {
		/* An error that the program has left would be taken for this call's. */
		if (ERR_peek_error() != 0)
			ERR_clear_error();
		return SSL_read_ex(tls->ssl, bytes, capacity, count) == 1 ? RPKV_OK
		                                                          : judge_call(tls, 0);
	}

	const int status = tls_records_read(&tls->records, &tls->unread, bytes, capacity, count);

	if (tls->records.has_ended)
		return fail_as_closed(tls);
	return status == RPKV_OK || status == RPKV_AGAIN ? status : judge_record(tls);
}

/*
 * What is encrypted cannot be taken back, and so counts as sent: all but its last byte, until the
 * socket has taken the whole. The caller thus comes again, and does not close the link too soon.
 */
int tls_send(struct tls *tls, const void *bytes, size_t length, size_t *sent)
{
	int status = tls->failure == RPKV_OK ? RPKV_OK : fail(RPKV_IO, "TLS has failed");

	*sent = 0;
	while (status == RPKV_OK && *sent < length) {
		if (!tls->owes_last_byte) {
			const size_t count = min_u64(length - *sent, SEND_BYTES);

			status = encrypt_all(tls, (const uint8_t *)bytes + *sent, count);
			if (status != RPKV_OK)
				return status;
			*sent += count - 1;
			tls->owes_last_byte = true;
		}
		status = flush(tls);
		if (tls_has_unsent(tls))
			break;
		*sent += 1;
		tls->owes_last_byte = false;
	}
	return status;
}

int tls_receive(struct tls *tls, void *bytes, size_t capacity, size_t *received)
{
	*received = 0;
	if (tls->failure != RPKV_OK)
		return fail(RPKV_IO, "TLS has failed");
	if (capacity == 0)
		return RPKV_OK;

	/* The end of the input comes again, after the bytes in front of it. */
	int status = tls->has_more ? RPKV_OK : fill(tls);

	if (status != RPKV_OK || (!tls->has_more && buffer_length(&tls->unread) == 0))
		return status;
	do {
		size_t count = 0;

		status = decrypt_some(tls, (uint8_t *)bytes + *received, capacity - *received,
		                      &count);
		*received += count;
	} while (status == RPKV_OK && *received < capacity && holds_input(tls));
	tls->has_more =
		status == RPKV_OK ? holds_input(tls) : status != RPKV_AGAIN && *received > 0;
	return status == RPKV_AGAIN || (*received > 0 && tls->failure == RPKV_OK) ? RPKV_OK
	                                                                          : status;
}

bool tls_has_unsent(const struct tls *tls)
{
	return buffer_length(&tls->unsent) > 0;
}

bool tls_has_received(const struct tls *tls)
{
	return tls->has_more;
}

void tls_say_goodbye(struct tls *tls)
{
	/* Nothing may leave that was not counted as sent. */
	if (tls->failure != RPKV_OK || tls->has_ended || tls_has_unsent(tls))
		return;
	if (tls->ssl != NULL)
		SSL_shutdown(tls->ssl);
	else
		tls_records_write_alert(&tls->records, SSL_AD_CLOSE_NOTIFY, &tls->unsent);
	ERR_clear_error();
	/* Not by flush, since the error that led to closing must stand. */
	send(tls->fd, buffer_data(&tls->unsent), buffer_length(&tls->unsent), MSG_NOSIGNAL);
}

void tls_free(struct tls *tls)
{
	if (tls == NULL)
		return;
	if (tls->ssl != NULL)
		SSL_free(tls->ssl);
	tls_records_free(&tls->records);
	sodium_memzero(&tls->secrets, sizeof(tls->secrets));
	buffer_free(&tls->unread);
	buffer_free(&tls->unsent);
	free(tls);
}
