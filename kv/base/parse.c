#include "kv/base/parse.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "kv/base/bytes.h"
#include "kv/base/error.h"
#include "kv/base/text.h"

#define SHOWN_BYTES 200
#define FRACTION_SCALE 1000000000

#define fail_text(text, what, ...)                                                                 \
	fail(RPKV_INVALID, "'%s' is not " what,                                                    \
	     escape_bytes(text, strlen(text), (char[SHOWN_BYTES]){0}, SHOWN_BYTES), __VA_ARGS__)

static const struct {
	const char *name;
	uint16_t default_port;
} schemes[] = {
	[SCHEME_PATH] = {"", 0},        [SCHEME_TCP] = {"tcp", 7204},
	[SCHEME_RDMA] = {"rdma", 7204}, [SCHEME_SHM] = {"shm", 0},
	[SCHEME_OFI] = {"ofi", 7205},   [SCHEME_REDIS] = {"redis", 6379},
	[SCHEME_TLS] = {"tls", 7206},   [SCHEME_REDISS] = {"rediss", 6379},
};

static const char *const method_names[] = {"auto", "apm", "gpspm"};
static const char *const wait_names[] = {"adaptive", "busy", "sleep"};
static const char *const reads_names[] = {"auto", "one-sided", "served"};
static const char *const medium_names[] = {"file", "tmpfs", "fsdax", "devdax"};

struct unit {
	const char *suffix;
	uint64_t scale;
};

static bool is_digit(char character)
{
	return character >= '0' && character <= '9';
}

/* Returns the end of the digits, or NULL if there are none or they overflow. */
static const char *read_digits(const char *text, uint64_t *number)
{
	const char *next = text;

	for (*number = 0; is_digit(*next); next++)
		if (__builtin_mul_overflow(*number, 10, number) ||
		    __builtin_add_overflow(*number, (uint64_t)(*next - '0'), number))
			return NULL;
	return next == text ? NULL : next;
}

/* By hand, because strtod follows the host program's locale. */
static bool read_quantity(const char *text, const struct unit *units, size_t count,
                          uint64_t *result)
{
	uint64_t whole;
	uint64_t fraction = 0;
	const char *next = read_digits(text, &whole);

	if (next == NULL)
		return false;
	if (*next == '.' && is_digit(next[1])) {
		next++;
		for (uint64_t place = FRACTION_SCALE / 10; is_digit(*next); next++, place /= 10)
			fraction += place * (uint64_t)(*next - '0');
	}
	for (size_t i = 0; i < count; i++) {
		if (strcasecmp(next, units[i].suffix) != 0)
			continue;
		/* Rounded up, so that a small time never turns into 0, which means "none". */
		const uint64_t scale = units[i].scale;
		const uint64_t part =
			scale / FRACTION_SCALE * fraction +
			(scale % FRACTION_SCALE * fraction + FRACTION_SCALE - 1) / FRACTION_SCALE;

		return !__builtin_mul_overflow(whole, scale, result) &&
		       !__builtin_add_overflow(*result, part, result);
	}
	return false;
}

int parse_count(const char *text, uint64_t *count)
{
	const char *end = read_digits(text, count);

	if (end == NULL || *end != '\0')
		return fail_text(text, "%s", "a whole number from 0 to 2^64 - 1");
	return RPKV_OK;
}

int parse_size(const char *text, uint64_t *bytes)
{
	static const struct unit units[] = {
		{"", 1},      {"b", 1},         {"k", KIB},        {"kb", KIB},        {"kib", KIB},
		{"m", MIB},   {"mb", MIB},      {"mib", MIB},      {"g", GIB},         {"gb", GIB},
		{"gib", GIB}, {"t", GIB * KIB}, {"tb", GIB * KIB}, {"tib", GIB * KIB},
	};

	if (!read_quantity(text, units, COUNT_OF(units), bytes))
		return fail_text(text, "%s", "a size; write it like 4096, 64M, 64MiB or 1.5g");
	return RPKV_OK;
}

int parse_time(const char *text, uint64_t *milliseconds)
{
	static const struct unit units[] = {
		{"", 1000},     {"ms", 1},      {"s", 1000},     {"m", 60000},
		{"min", 60000}, {"h", 3600000}, {"d", 86400000},
	};

	if (!read_quantity(text, units, COUNT_OF(units), milliseconds))
		return fail_text(text, "%s", "a time; write it like 30, 30s, 500ms or 2h");
	return RPKV_OK;
}

static int find_name(const char *text, const char *const *names, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (strcasecmp(text, names[i]) == 0)
			return (int)i;
	return -1;
}

int parse_method(const char *text, enum rpkv_method *method)
{
	const int found = find_name(text, method_names, COUNT_OF(method_names));

	if (found < 0)
		return fail_text(text, "%s", "a method; choose auto, apm or gpspm");
	*method = (enum rpkv_method)found;
	return RPKV_OK;
}

int parse_wait(const char *text, enum rpkv_wait *wait)
{
	const int found = find_name(text, wait_names, COUNT_OF(wait_names));

	if (found < 0)
		return fail_text(text, "%s", "a way of waiting; choose busy, sleep or adaptive");
	*wait = (enum rpkv_wait)found;
	return RPKV_OK;
}

int parse_reads(const char *text, enum rpkv_reads *reads)
{
	const int found = find_name(text, reads_names, COUNT_OF(reads_names));

	if (found < 0)
		return fail_text(text, "%s", "a kind of read; choose auto, one-sided or served");
	*reads = (enum rpkv_reads)found;
	return RPKV_OK;
}

const char *method_name(enum rpkv_method method)
{
	return method < COUNT_OF(method_names) ? method_names[method] : "unknown";
}

const char *wait_name(enum rpkv_wait wait)
{
	return wait < COUNT_OF(wait_names) ? wait_names[wait] : "unknown";
}

const char *role_name(enum rpkv_role role)
{
	static const char *const names[] = {"alone", "primary", "in-sync", "catching-up", "down"};

	return role < COUNT_OF(names) ? names[role] : "unknown";
}

const char *access_name(enum rpkv_access access)
{
	static const char *const names[] = {"write", "read", "member", "none"};

	return access < COUNT_OF(names) ? names[access] : "unknown";
}

const char *survival_name(bool survives_power_loss)
{
	return survives_power_loss ? "power-loss" : "process-crash";
}

const char *medium_name(enum rpkv_medium medium)
{
	return medium < COUNT_OF(medium_names) ? medium_names[medium] : "unknown";
}

static int parse_host_and_port(const char *text, const char *host, struct address *address)
{
	const bool bracketed = *host == '[';
	size_t length = 0;
	uint64_t port = schemes[address->scheme].default_port;

	host += bracketed;
	while (isalnum((unsigned char)host[length]) ||
	       (host[length] != '\0' && strchr(bracketed ? ":.%_-" : "._-", host[length]) != NULL))
		length++;

	const char *rest = host + length;

	if (length == 0 || length >= sizeof(address->host) || (bracketed && *rest++ != ']'))
		return fail_text(text, "%s", "an address: it needs a host, with IPv6 in brackets");
	if (*rest == ':')
		rest = read_digits(rest + 1, &port);
	if (rest == NULL || *rest != '\0' || port > UINT16_MAX)
		return fail_text(text,
		                 "an address: write %s://HOST or %s://HOST:PORT, with a port up "
		                 "to 65535 and IPv6 in brackets",
		                 schemes[address->scheme].name, schemes[address->scheme].name);
	memcpy(address->host, host, length);
	address->port = (uint16_t)port;
	return RPKV_OK;
}

static int parse_path(const char *text)
{
	const char *colon = strrchr(text, ':');

	if (*text == '\0')
		return fail(RPKV_INVALID, "the address is empty; give a pool's path or a server's "
		                          "address, such as tcp://HOST:PORT");
	if (colon != NULL && strchr(text, '/') == NULL && colon[1] != '\0' &&
	    colon[1 + strspn(colon + 1, "0123456789")] == '\0')
		return fail_text(text, "%s",
		                 "an address: put tcp:// or rdma:// in front for a server, "
		                 "or ./ for a file");
	return RPKV_OK;
}

bool begins_with_scheme(const char *text)
{
	return strncmp(text + strcspn(text, ":/"), "://", 3) == 0;
}

int parse_address(const char *text, struct address *address)
{
	const size_t name_length = strcspn(text, ":/");

	*address = (struct address){.scheme = SCHEME_PATH};
	if (!begins_with_scheme(text))
		return parse_path(text);

	const char *rest = text + name_length + 3;

	for (size_t i = SCHEME_TCP; i < COUNT_OF(schemes); i++)
		if (strlen(schemes[i].name) == name_length &&
		    strncasecmp(text, schemes[i].name, name_length) == 0)
			address->scheme = (enum scheme)i;
	if (address->scheme == SCHEME_PATH)
		return fail_text(text, "%s",
		                 "an address: the schemes are tcp://, tls://, rdma://, shm:// and "
		                 "ofi://; put ./ in front for a file");
	if (address->scheme != SCHEME_SHM)
		return parse_host_and_port(text, rest, address);
	if (*rest == '\0' || strlen(rest) >= SOCKET_PATH_BYTES)
		return fail_text(text, "an address: shm:// needs a socket's path of 1 to %d bytes",
		                 SOCKET_PATH_BYTES - 1);
	memcpy(address->host, rest, strlen(rest) + 1);
	return RPKV_OK;
}

/* Or the text's end. */
static const char *next_separator(const char *text)
{
	for (text = strchrnul(text, ','); *text != '\0'; text = strchrnul(text + 1, ',')) {
		const char *end = text + 1;

		while (isalpha((unsigned char)*end))
			end++;
		if (end > text + 1 && strncmp(end, "://", 3) == 0)
			break;
	}
	return text;
}

int parse_address_list(const char *text, struct address_list *list)
{
	const char *first_end = next_separator(text);

	list->count = 1;
	if (*first_end != '\0' && strchr(text, '/') > first_end)
		return fail_text(text, "%s",
		                 "a list of servers: give the first a scheme too, such as tcp://; "
		                 "put ./ in front for a file");
	if (*first_end == '\0' || !begins_with_scheme(text))
		return parse_address(text, list->addresses);
	list->count = 0;
	for (const char *start = text, *end = text; *end != '\0'; start = end + 1) {
		char one[ADDRESS_TEXT_BYTES];

		end = next_separator(start);
		if (list->count == MOST_LISTED_ADDRESSES || end - start >= ADDRESS_TEXT_BYTES)
			return fail_text(text, "a list of up to %d servers' addresses; shorten it",
			                 MOST_LISTED_ADDRESSES);
		snprintf(one, sizeof(one), "%.*s", (int)(end - start), start);

		const int status = parse_address(one, &list->addresses[list->count++]);

		if (status != RPKV_OK)
			return status;
	}
	return RPKV_OK;
}

void format_address(const struct address *address, char text[ADDRESS_TEXT_BYTES])
{
	const char *scheme = schemes[address->scheme].name;

	if (address->scheme == SCHEME_SHM)
		snprintf(text, ADDRESS_TEXT_BYTES, "%s://%s", scheme, address->host);
	else if (strchr(address->host, ':') != NULL)
		snprintf(text, ADDRESS_TEXT_BYTES, "%s://[%s]:%u", scheme, address->host,
		         address->port);
	else
		snprintf(text, ADDRESS_TEXT_BYTES, "%s://%s:%u", scheme, address->host,
		         address->port);
}
