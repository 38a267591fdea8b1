/* Our records, with libssl as the peer: what it sends we read, and what we send it reads. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <sys/socket.h>
#include <unistd.h>

#include "kv/base/bytes.h"
#include "tests/support/scratch.h"
#include "tests/support/seeded.h"
#include "transport/tls.h"

#define MOST_TURNS 1000
#define MOST_BYTES (100 * KIB)

/* What libssl asks for. */
struct taste {
	const char *suite; /* NULL for TLS 1.2 */
	uint8_t fragment_limit;
};

/* libssl writes into memory, so that a test can see and change the bytes on their way. */
struct pair {
	struct tls *ours;
	SSL *peer;
	int our_fd;
	int peer_fd;
	unsigned key_updates_heard;
};

static const struct taste tastes[] = {
	{"TLS_AES_128_GCM_SHA256", 0},
	{"TLS_AES_256_GCM_SHA384", 0},
	{"TLS_CHACHA20_POLY1305_SHA256", 0},
	{"TLS_AES_256_GCM_SHA384", TLSEXT_max_fragment_length_512},
	{NULL, 0},
};
#define TASTES_TAKEN_OVER 3

static struct scratch scratch;
static char identity[300];
static struct gate *gate;
static SSL_CTX *trust;
static uint8_t sent[MOST_BYTES], received[MOST_BYTES];

static void write_identity(void)
{
	EVP_PKEY *key = EVP_EC_gen("P-256");
	X509 *certificate = X509_new();
	FILE *file = fopen(identity, "w");

	X509_gmtime_adj(X509_getm_notBefore(certificate), -3600);
	X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
	X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
	                           (const unsigned char *)"localhost", -1, -1, 0);
	X509_set_issuer_name(certificate, X509_get_subject_name(certificate));
	X509_set_pubkey(certificate, key);
	assert_true(X509_sign(certificate, key, EVP_sha256()) > 0);
	assert_non_null(file);
	assert_true(PEM_write_X509(file, certificate));
	assert_true(PEM_write_PrivateKey(file, key, NULL, NULL, 0, NULL, NULL));
	assert_int_equal(fclose(file), 0);
	X509_free(certificate);
	EVP_PKEY_free(key);
}

static int set_up(void **state)
{
	struct gate_keys keys = {.count = 1};

	(void)state;
	assert_true(scratch_on_disk(&scratch));
	snprintf(identity, sizeof(identity), "%s/identity.pem", scratch.folder);
	write_identity();
	assert_int_equal(certificates_load(&(struct certificate_files){.certificate = identity},
	                                   TLS_SERVER, &keys.certificates),
	                 RPKV_OK);
	assert_int_equal(certificates_load(&(struct certificate_files){.authority = identity},
	                                   TLS_CLIENT, &trust),
	                 RPKV_OK);
	assert_int_equal(gate_open(&keys.secrets[0], &gate), RPKV_OK);
	gate_replace_keys(gate, &keys);
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	certificates_free(trust);
	gate_close(gate);
	unlink(identity);
	scratch_remove(&scratch);
	return 0;
}

static void count_key_updates(int is_sent, int version, int type, const void *bytes, size_t length,
                              SSL *ssl, void *context)
{
	struct pair *pair = context;

	(void)version, (void)length, (void)ssl;
	if (!is_sent && type == SSL3_RT_HANDSHAKE && *(const uint8_t *)bytes == SSL3_MT_KEY_UPDATE)
		pair->key_updates_heard++;
}

static size_t intercept(struct pair *pair, uint8_t *bytes, size_t capacity)
{
	size_t count = 0;

	BIO_read_ex(SSL_get_wbio(pair->peer), bytes, capacity, &count);
	return count;
}

static void inject(struct pair *pair, const uint8_t *bytes, size_t length)
{
	assert_int_equal(write(pair->peer_fd, bytes, length), length);
}

static void deliver(struct pair *pair, size_t most)
{
	uint8_t bytes[20 * KIB];

	inject(pair, bytes, intercept(pair, bytes, min_u64(most, sizeof(bytes))));
}

static SSL *open_peer(const struct taste *taste, bool is_server)
{
	SSL_CTX *context = SSL_CTX_new(TLS_method());

	if (taste->suite != NULL)
		assert_true(SSL_CTX_set_ciphersuites(context, taste->suite));
	else
		assert_true(SSL_CTX_set_max_proto_version(context, TLS1_2_VERSION));
	SSL_CTX_set_tlsext_max_fragment_length(context, taste->fragment_limit);
	assert_int_equal(SSL_CTX_use_certificate_chain_file(context, identity), 1);
	assert_int_equal(SSL_CTX_use_PrivateKey_file(context, identity, SSL_FILETYPE_PEM), 1);

	SSL *peer = SSL_new(context);

	SSL_CTX_free(context);
	(is_server ? SSL_set_accept_state : SSL_set_connect_state)(peer);
	return peer;
}

/* As a server, libssl leaves two session tickets on their way to us. */
static void connect_pair(struct pair *pair, const struct taste *taste, bool we_serve)
{
	int fds[2];
	int status = RPKV_AGAIN;

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
	*pair = (struct pair){
		.peer = open_peer(taste, !we_serve), .our_fd = fds[0], .peer_fd = fds[1]};
	SSL_set_bio(pair->peer, BIO_new_socket(fds[1], BIO_NOCLOSE), BIO_new(BIO_s_mem()));
	SSL_set_msg_callback(pair->peer, count_key_updates);
	SSL_set_msg_callback_arg(pair->peer, pair);
	assert_int_equal(we_serve ? tls_open_as_server(fds[0], gate, &pair->ours)
	                          : tls_open_as_client(fds[0], trust, "localhost", &pair->ours),
	                 RPKV_OK);
	for (int turn = 0; SSL_do_handshake(pair->peer) != 1 || status != RPKV_OK; turn++) {
		assert_true(turn < MOST_TURNS);
		deliver(pair, SIZE_MAX);
		if (status != RPKV_OK)
			status = tls_handshake(pair->ours);
	}
}

static void close_pair(struct pair *pair)
{
	tls_free(pair->ours);
	SSL_free(pair->peer);
	close(pair->our_fd);
	close(pair->peer_fd);
	ERR_clear_error();
}

static size_t some_length(uint64_t *seed)
{
	static const size_t edges[] = {1, 1023, 1024, 16383, 16384, 16385, 65536, 65537};
	const uint64_t choice = seeded_next(seed);

	return choice % 4 == 0 ? edges[choice / 4 % COUNT_OF(edges)]
	                       : 1 + seeded_next(seed) % (choice % 4 == 1 ? MOST_BYTES : 300);
}

/* In pieces of any size, which end anywhere in a record. */
static void send_to_us(struct pair *pair, size_t length, uint64_t *seed)
{
	size_t count = 0;

	seeded_fill(sent, length, seeded_next(seed));
	sent[length - 1] = 0; /* like padding */
	assert_true(SSL_write_ex(pair->peer, sent, length, &count));
	for (size_t done = 0, turn = 0; done < length; done += count, turn++) {
		size_t capacity = some_length(seed);

		assert_true(turn < MOST_TURNS);
		capacity = min_u64(capacity, length - done);
		if (!tls_has_received(pair->ours))
			deliver(pair, min_u64(some_length(seed), 8 * KIB));
		assert_int_equal(tls_receive(pair->ours, received + done, capacity, &count),
		                 RPKV_OK);
	}
	assert_memory_equal(received, sent, length);
}

static void send_to_peer(struct pair *pair, size_t length, uint64_t *seed)
{
	size_t taken = 0;

	seeded_fill(sent, length, seeded_next(seed));
	for (size_t done = 0, turn = 0; done < length; turn++) {
		size_t count = 0;

		assert_true(turn < MOST_TURNS);
		assert_int_equal(tls_send(pair->ours, sent + taken, length - taken, &count),
		                 RPKV_OK);
		taken += count;
		if (SSL_read_ex(pair->peer, received + done, length - done, &count))
			done += count;
		else
			assert_int_equal(SSL_get_error(pair->peer, 0), SSL_ERROR_WANT_READ);
	}
	assert_memory_equal(received, sent, length);
}

static void converse(const struct taste *taste, bool we_serve, uint64_t seed)
{
	struct pair pair;
	unsigned requested = 0;
	size_t count = 0;

	connect_pair(&pair, taste, we_serve);
	for (int round = 0; round < 200; round++) {
		if (taste->suite != NULL && round % 10 == 5) {
			const int kind = round % 20 == 5 ? SSL_KEY_UPDATE_REQUESTED
			                                 : SSL_KEY_UPDATE_NOT_REQUESTED;

			assert_true(SSL_key_update(pair.peer, kind));
			assert_true(SSL_set_block_padding(pair.peer, (size_t)round));
			requested += kind == SSL_KEY_UPDATE_REQUESTED;
		}
		send_to_us(&pair, some_length(&seed), &seed);
		send_to_peer(&pair, some_length(&seed), &seed);
	}
	assert_int_equal(pair.key_updates_heard, requested);

	tls_say_goodbye(pair.ours);
	assert_false(SSL_read_ex(pair.peer, received, 1, &count));
	assert_int_equal(SSL_get_error(pair.peer, 0), SSL_ERROR_ZERO_RETURN);
	close_pair(&pair);
}

static void both_sides_understand_libssl(void **state)
{
	(void)state;
	for (size_t i = 0; i < 2 * COUNT_OF(tastes); i++)
		converse(&tastes[i / 2], i % 2, i + 1);
}

static void data_before_a_goodbye_arrives_and_none_after(void **state)
{
	struct pair pair;
	size_t count = 0;

	(void)state;
	connect_pair(&pair, &tastes[0], true);
	assert_int_equal(SSL_write(pair.peer, "last", 4), 4);
	SSL_shutdown(pair.peer);
	SSL_set_shutdown(pair.peer, 0);
	assert_int_equal(SSL_write(pair.peer, "late", 4), 4);
	deliver(&pair, SIZE_MAX);
	assert_int_equal(tls_receive(pair.ours, received, sizeof(received), &count), RPKV_OK);
	assert_int_equal(count, 4);
	assert_true(tls_has_received(pair.ours));
	assert_int_equal(tls_receive(pair.ours, received, sizeof(received), &count), RPKV_IO);
	assert_non_null(strstr(rpkv_errmsg(), "closed the connection"));
	assert_false(tls_has_received(pair.ours));
	close_pair(&pair);
}

/* For good, and with an alert that the peer can read. */
static void expect_refusal(struct pair *pair)
{
	size_t count = 0;

	assert_int_equal(tls_receive(pair->ours, received, sizeof(received), &count),
	                 RPKV_UNSUPPORTED);
	assert_non_null(strstr(rpkv_errmsg(), "a TLS record is refused"));
	assert_int_equal(tls_receive(pair->ours, received, sizeof(received), &count), RPKV_IO);
	assert_int_equal(count, 0);
	assert_int_equal(tls_send(pair->ours, "more", 4, &count), RPKV_IO);
	assert_false(SSL_read_ex(pair->peer, received, 1, &count));
	assert_true(ERR_GET_REASON(ERR_peek_error()) > SSL_AD_REASON_OFFSET);
	close_pair(pair);
}

static void each_changed_byte_is_noticed(void **state)
{
	const size_t record_bytes = 5 + 4 + 1 + 16;
	struct pair pair;

	(void)state;
	for (size_t i = 0; i < TASTES_TAKEN_OVER * record_bytes; i++) {
		uint8_t bytes[1024] = {0};

		connect_pair(&pair, &tastes[i / record_bytes], true);
		assert_int_equal(SSL_write(pair.peer, "data", 4), 4);
		assert_int_equal(intercept(&pair, bytes, sizeof(bytes)), record_bytes);
		bytes[i % record_bytes] ^= 2;
		/* With enough behind it for a length that grew. */
		inject(&pair, bytes, sizeof(bytes));
		expect_refusal(&pair);
	}
}

/* Another library may open it than opens a short one. */
static void a_changed_long_record_is_noticed(void **state)
{
	uint8_t bytes[5 + 2000 + 1 + 16];
	const size_t places[] = {1, 1000, sizeof(bytes) - 1}; /* in the header, body and tag */
	struct pair pair;

	(void)state;
	for (size_t i = 0; i < TASTES_TAKEN_OVER * COUNT_OF(places); i++) {
		connect_pair(&pair, &tastes[i / COUNT_OF(places)], true);
		assert_int_equal(SSL_write(pair.peer, sent, 2000), 2000);
		assert_int_equal(intercept(&pair, bytes, sizeof(bytes)), sizeof(bytes));
		bytes[places[i % COUNT_OF(places)]] ^= 2;
		inject(&pair, bytes, sizeof(bytes));
		expect_refusal(&pair);
	}
}

static void a_record_counts_only_in_its_place(void **state)
{
	enum {
		SKIPPED,
		REPLAYED,
		REFLECTED,
		WAYS
	};
	uint8_t first[64];
	struct pair pair;
	size_t count = 0;

	(void)state;
	for (int way = 0; way < WAYS; way++) {
		connect_pair(&pair, &tastes[1], true);
		assert_int_equal(SSL_write(pair.peer, "one", 3), 3);

		const size_t length = intercept(&pair, first, sizeof(first));

		if (way == SKIPPED) {
			assert_int_equal(SSL_write(pair.peer, "two", 3), 3);
			deliver(&pair, SIZE_MAX);
		} else if (way == REPLAYED) {
			inject(&pair, first, length);
			assert_int_equal(tls_receive(pair.ours, received, 3, &count), RPKV_OK);
			assert_int_equal(count, 3);
			inject(&pair, first, length);
		} else {
			assert_int_equal(tls_send(pair.ours, "own", 3, &count), RPKV_OK);
			assert_int_equal(recv(pair.peer_fd, first, sizeof(first), MSG_PEEK),
			                 length);
			assert_int_equal(SSL_read(pair.peer, received, 3), 3);
			inject(&pair, first, length);
		}
		expect_refusal(&pair);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(both_sides_understand_libssl),
		cmocka_unit_test(data_before_a_goodbye_arrives_and_none_after),
		cmocka_unit_test(each_changed_byte_is_noticed),
		cmocka_unit_test(a_changed_long_record_is_noticed),
		cmocka_unit_test(a_record_counts_only_in_its_place),
	};

	return cmocka_run_group_tests(tests, set_up, tear_down);
}
