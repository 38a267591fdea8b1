#include "transport/auth/auth.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

#include "kv/base/bytes.h"
#include "kv/base/clock.h"
#include "kv/base/descriptor.h"
#include "kv/base/error.h"
#include "kv/base/wait.h"
#include "transport/auth/libsodium.h"
#include "transport/auth/verdict.h"

/* Covers the greeting and each transport's framing. */
#define WIRE_VERSION 1
#define MAGIC_BYTES 4
#define MAC_BYTES 24
#define LONGEST_SECRET 4096
#define CLOCK_WINDOW_MS 120000
#define REPLAY_SETS 1024
#define REPLAY_WAYS 16

static const uint8_t greeting_magic[MAGIC_BYTES] = {'r', 'p', 'k', 'v'};
static const uint8_t verdict_magic[MAGIC_BYTES] = {'R', 'P', 'K', 'V'};

struct greeting {
	uint8_t magic[MAGIC_BYTES];
	uint16_t version;
	uint16_t has_secret;
	uint64_t time_ms;
	uint64_t nonce[2];
	uint8_t mac[MAC_BYTES]; /* over all that comes before it */
};

_Static_assert(sizeof(struct greeting) == GREETING_BYTES, "a greeting has no padding");

/*
 * Greetings that were admitted. A full set forgets its oldest and from then on refuses any that is
 * as old, so the bound on memory never lets a replay in.
 */
struct replay_set {
	uint64_t forgotten_ms;
	struct {
		uint64_t nonce;
		uint64_t time_ms;
	} seen[REPLAY_WAYS];
};

struct gate {
	bool has_secret;
	struct lock lock;
	struct gate_keys keys;
	struct replay_set sets[]; /* REPLAY_SETS of them where there is a secret */
};

static int read_auth_file(const char *path, uint8_t *bytes, size_t capacity, size_t *length)
{
	/* Forks are not held, since a pipe's open waits for its writer. */
	standard_descriptors_guard();

	const int fd = open(path, O_RDONLY | O_CLOEXEC);
	int status = RPKV_OK;

	standard_descriptors_unguard();
	if (fd < 0)
		return fail_errno("cannot open the auth file %s; check its path and permissions",
		                  path);
	while (status == RPKV_OK && *length < capacity) {
		const ssize_t count = read(fd, bytes + *length, capacity - *length);

		if (count == 0)
			break;
		if (count > 0)
			*length += (size_t)count;
		else if (errno != EINTR)
			status = fail_errno("cannot read the auth file %s; "
			                    "name a file that holds the secret",
			                    path);
	}
	close(fd);
	return status;
}

static bool is_blank(const uint8_t *bytes, size_t length)
{
	while (length > 0 && strchr(" \t\r\n", bytes[length - 1]) != NULL && bytes[length - 1] != 0)
		length--;
	return length == 0;
}

static void hash_secret(const void *bytes, size_t length, struct secret *secret)
{
	static const uint8_t purpose[] = "rpkv admission key";

	crypto_generichash(secret->key, sizeof(secret->key), bytes, length, purpose,
	                   sizeof(purpose) - 1);
	secret->present = true;
}

static int derive_key(const char *path, const uint8_t *bytes, size_t length, struct secret *secret)
{
	if (length > 0 && bytes[length - 1] == '\n')
		length -= length > 1 && bytes[length - 2] == '\r' ? 2 : 1;
	if (is_blank(bytes, length) || length > LONGEST_SECRET)
		return fail(
			RPKV_INVALID,
			"the auth file %s is %s; it needs a secret of 1 to %d bytes, such as the "
			"output of `head -c 32 /dev/urandom | base64`",
			path, length > LONGEST_SECRET ? "too long" : "empty", LONGEST_SECRET);
	if (!libsodium_start())
		return fail(RPKV_IO, "libsodium cannot start; check that it is installed properly");
	hash_secret(bytes, length, secret);
	return RPKV_OK;
}

int secret_load(const char *path, struct secret *secret)
{
	uint8_t bytes[LONGEST_SECRET + sizeof("\r\n")];
	size_t length = 0;

	*secret = (struct secret){0};
	if (path == NULL)
		return RPKV_OK;

	int status = read_auth_file(path, bytes, sizeof(bytes), &length);

	if (status == RPKV_OK)
		status = derive_key(path, bytes, length, secret);
	sodium_memzero(bytes, sizeof(bytes));
	return status;
}

void secret_wipe(struct secret *secret)
{
	sodium_memzero(secret, sizeof(*secret));
}

static void compute_mac(const struct secret *secret, const struct greeting *greeting,
                        uint8_t mac[MAC_BYTES])
{
	crypto_generichash(mac, MAC_BYTES, (const uint8_t *)greeting,
	                   offsetof(struct greeting, mac), secret->key, sizeof(secret->key));
}

void greeting_make(const struct secret *secret, uint8_t greeting[GREETING_BYTES])
{
	struct greeting fields = {.version = WIRE_VERSION, .time_ms = clock_wall_ms()};

	memcpy(fields.magic, greeting_magic, MAGIC_BYTES);
	random_fill(fields.nonce, sizeof(fields.nonce));
	if (secret->present) {
		fields.has_secret = 1;
		compute_mac(secret, &fields, fields.mac);
	}
	memcpy(greeting, &fields, sizeof(fields));
}

int gate_open(const struct secret *secret, struct gate **gate)
{
	const size_t sets = secret->present ? REPLAY_SETS : 0;
	struct gate *opened = calloc(1, sizeof(*opened) + sets * sizeof(opened->sets[0]));

	if (opened == NULL)
		return fail_memory();
	opened->has_secret = secret->present;
	opened->keys.secrets[0] = *secret;
	opened->keys.count = secret->present;
	*gate = opened;
	return RPKV_OK;
}

void gate_close(struct gate *gate)
{
	if (gate == NULL)
		return;
	certificates_free(gate->keys.certificates);
	sodium_memzero(&gate->keys, sizeof(gate->keys));
	free(gate);
}

void gate_replace_keys(struct gate *gate, const struct gate_keys *keys)
{
	lock_acquire(&gate->lock);

	struct ssl_ctx_st *old = gate->keys.certificates;

	gate->keys = *keys;
	lock_release(&gate->lock);
	certificates_free(old);
}

struct ssl_ctx_st *gate_borrow_certificates(struct gate *gate)
{
	lock_acquire(&gate->lock);
	return gate->keys.certificates;
}

void gate_return_certificates(struct gate *gate)
{
	lock_release(&gate->lock);
}

bool gate_has_secret(const struct gate *gate)
{
	return gate->has_secret;
}

/* With the lock, like the next. The id tells nothing of the key. */
static struct admission admission_by(const struct gate *gate, size_t index)
{
	uint8_t digest[crypto_generichash_BYTES_MIN];

	crypto_generichash(digest, sizeof(digest), NULL, 0, gate->keys.secrets[index].key,
	                   sizeof(gate->keys.secrets[index].key));
	return (struct admission){load_u64(digest) | 1, gate->keys.reads_only[index]};
}

static bool find_signer(const struct gate *gate, const struct greeting *greeting,
                        struct admission *admission)
{
	uint8_t mac[MAC_BYTES];

	for (size_t i = 0; i < gate->keys.count; i++) {
		compute_mac(&gate->keys.secrets[i], greeting, mac);
		if (sodium_memcmp(mac, greeting->mac, MAC_BYTES) == 0) {
			*admission = admission_by(gate, i);
			return true;
		}
	}
	return false;
}

bool gate_still_admits(struct gate *gate, struct admission admission)
{
	bool admits = !gate->has_secret;

	lock_acquire(&gate->lock);
	for (size_t i = 0; i < gate->keys.count && !admits; i++)
		admits = admission_by(gate, i).secret_id == admission.secret_id &&
		         gate->keys.reads_only[i] == admission.reads_only;
	lock_release(&gate->lock);
	return admits;
}

bool gate_knows_secret(struct gate *gate, const void *bytes, size_t length,
                       struct admission *admission)
{
	struct secret offered;

	*admission = (struct admission){0};
	if (!gate->has_secret)
		return true;
	hash_secret(bytes, length, &offered);
	lock_acquire(&gate->lock);
	for (size_t i = 0; i < gate->keys.count; i++)
		if (sodium_memcmp(offered.key, gate->keys.secrets[i].key, sizeof(offered.key)) == 0)
			*admission = admission_by(gate, i);
	lock_release(&gate->lock);
	secret_wipe(&offered);
	return admission->secret_id != 0;
}

static enum verdict_reason remember(struct replay_set *set, const struct greeting *greeting)
{
	const uint64_t latest_ms = clock_wall_ms() + CLOCK_WINDOW_MS;
	size_t oldest = 0;

	/* Times from a clock that has been set back since would lock every client out. */
	if (set->forgotten_ms > latest_ms)
		set->forgotten_ms = 0;
	for (size_t way = 0; way < REPLAY_WAYS; way++) {
		if (set->seen[way].time_ms > latest_ms)
			set->seen[way].time_ms = 0;
		if (set->seen[way].nonce == greeting->nonce[1] &&
		    set->seen[way].time_ms == greeting->time_ms)
			return VERDICT_REPLAY;
		if (set->seen[way].time_ms < set->seen[oldest].time_ms)
			oldest = way;
	}
	if (greeting->time_ms <= set->forgotten_ms)
		return VERDICT_SKEW;
	set->forgotten_ms = max_u64(set->forgotten_ms, set->seen[oldest].time_ms);
	set->seen[oldest].nonce = greeting->nonce[1];
	set->seen[oldest].time_ms = greeting->time_ms;
	return VERDICT_ADMITTED;
}

static enum verdict_reason judge(struct gate *gate, const struct greeting *greeting,
                                 int64_t *skew_ms, struct admission *admission)
{
	if (!greeting_may_begin(greeting->magic, MAGIC_BYTES))
		return VERDICT_NOT_RPKV;
	if (greeting->version != WIRE_VERSION)
		return VERDICT_OTHER_VERSION;
	if (!gate->has_secret)
		return VERDICT_ADMITTED;
	if (!greeting->has_secret)
		return VERDICT_NO_SECRET;
	if (!find_signer(gate, greeting, admission))
		return VERDICT_WRONG_SECRET;

	/* Only a holder of the secret gets this far, so others cannot fill the cache. */
	*skew_ms = (int64_t)(greeting->time_ms - clock_wall_ms());
	if (*skew_ms > CLOCK_WINDOW_MS || *skew_ms < -CLOCK_WINDOW_MS)
		return VERDICT_SKEW;
	return remember(&gate->sets[greeting->nonce[0] % REPLAY_SETS], greeting);
}

/* The words suit both the server's log and the client's error. */
static int explain(const struct verdict *verdict, unsigned client_version)
{
	switch (verdict->reason) {
	case VERDICT_ADMITTED:
		return RPKV_OK;
	case VERDICT_NOT_RPKV:
		return fail(RPKV_DENIED, "not admitted: the client's first bytes are no rpkv "
		                         "greeting; connect with an rpkv client");
	case VERDICT_OTHER_VERSION:
		return fail(RPKV_UNSUPPORTED,
		            "the client speaks wire version %u and the server version %u; "
		            "upgrade the older one",
		            client_version, verdict->version);
	case VERDICT_NO_SECRET:
		return fail(RPKV_DENIED,
		            "not admitted: the server requires a secret; "
		            "give the client a copy of the server's auth file (--auth-file)");
	case VERDICT_WRONG_SECRET:
		return fail(RPKV_DENIED, "not admitted: the client's secret is not the server's; "
		                         "give both the same auth file (--auth-file)");
	case VERDICT_SKEW:
		return fail(RPKV_DENIED,
		            "not admitted: clock skew, the client's time is %+.1f s from the "
		            "server's; synchronise the two clocks",
		            (double)verdict->skew_ms / 1000);
	case VERDICT_REPLAY:
		return fail(RPKV_DENIED,
		            "not admitted: the greeting is a replay of an earlier one; "
		            "each connection needs its own");
	default:
		return fail(RPKV_DENIED,
		            "not admitted, for a reason (%u) that this release does not know; "
		            "see the server's log",
		            verdict->reason);
	}
}

int gate_admit(struct gate *gate, const uint8_t greeting[GREETING_BYTES], struct verdict *verdict,
               struct admission *admission)
{
	struct greeting fields;

	memcpy(&fields, greeting, sizeof(fields));
	*verdict = (struct verdict){.version = WIRE_VERSION};
	memcpy(verdict->magic, verdict_magic, MAGIC_BYTES);
	lock_acquire(&gate->lock);
	verdict->reason = (uint16_t)judge(gate, &fields, &verdict->skew_ms, admission);
	lock_release(&gate->lock);
	return explain(verdict, fields.version);
}

int verdict_check(const struct verdict *verdict)
{
	if (!verdict_may_begin(verdict->magic, MAGIC_BYTES))
		return fail(RPKV_UNSUPPORTED, "what answers there is no rpkv server; "
		                              "check the scheme, the address and the port");
	return explain(verdict, WIRE_VERSION);
}

bool greeting_may_begin(const void *bytes, size_t length)
{
	return memcmp(bytes, greeting_magic, min_u64(length, MAGIC_BYTES)) == 0;
}

bool verdict_may_begin(const void *bytes, size_t length)
{
	return memcmp(bytes, verdict_magic, min_u64(length, MAGIC_BYTES)) == 0;
}
