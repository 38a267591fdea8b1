/*
 * A Redis client's bytes, arriving in pieces, as the server's loop handles them. Every whole
 * request gets one well-formed answer, a stranger changes nothing, and the pool stays undamaged.
 *
 * An input begins with a struct steering.
 */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kv/base/clock.h"
#include "kv/base/decimal.h"
#include "kv/engine/engine.h"
#include "server/redis/redis.h"
#include "tests/fuzz/arena.h"
#include "tests/fuzz/fuzz.h"

#define SECRET "sesame"
/* Far above what any input of a fuzzer's size needs. */
#define MOST_TURNS 1000000
#define TIME_LIMIT_NS (5 * NS_PER_MS)

enum option {
	HAS_SECRET = 1 << 0,
	TIME_PASSES = 1 << 1,
	SMALL_LIMIT = 1 << 2, /* so that a short input can be oversized */
	HAS_RIVAL = 1 << 3,   /* who writes the key "a" between each turn and its commit */
};

struct steering {
	uint8_t options;
	uint8_t pieces[3]; /* their lengths, in turn; 0: all the rest */
};

struct scene {
	struct arena *arena;
	struct store *store;
	struct commit_queue queue;
	struct peer peer;
	struct peer *rival; /* or NULL */
	struct redis redis;
	struct buffer in;
	size_t answers;
	size_t turns;
};

const unsigned fuzz_usual_runs = 4000;

static struct input take_bytes(struct input *output, size_t length)
{
	const struct input taken = {output->bytes, length};

	require(output->length >= 2 && length <= output->length - 2);
	require(memcmp(output->bytes + length, "\r\n", 2) == 0);
	output->bytes += length + 2;
	output->length -= length + 2;
	return taken;
}

static void take_answer(struct input *output)
{
	for (int64_t values = 1; values > 0; values--) {
		const uint8_t *end = memchr(output->bytes, '\r', output->length);
		int64_t number = 0;

		require(end != NULL);

		const struct input line = take_bytes(output, (size_t)(end - output->bytes));
		const uint8_t kind = line.bytes[0];

		require(line.length >= 1 && memchr(line.bytes, '\n', line.length) == NULL);
		if (memchr("+-_,#(", kind, 6) != NULL)
			continue;
		require(decimal_read(line.bytes + 1, line.length - 1, &number));
		require(memchr(":$=*~%", kind, 6) != NULL && (kind == ':' || number >= -1));
		if (kind == ':' || number < 0)
			continue;
		if (kind == '$' || kind == '=')
			take_bytes(output, (size_t)number);
		else
			values += kind == '%' ? 2 * number : number;
	}
}

/* The bytes have an allocation of their own, so that reading past them, or later, is seen. */
static size_t execute(struct scene *scene)
{
	const size_t length = buffer_length(&scene->in);
	uint8_t *bytes = must_have(malloc(max_u64(length, 1)));
	size_t consumed = 0;

	copy_bytes(bytes, buffer_data(&scene->in), length);
	require(redis_execute(&scene->redis, &scene->queue, bytes, length, &consumed) == RPKV_OK);
	require(consumed <= length);
	free(bytes);
	return consumed;
}

static void write_as_rival(struct peer *rival)
{
	struct record header = {
		.stamp = STAMP_PENDING, .value_length = 1, .key_length = 1, .kind = RECORD_VALUE};

	record_build(peer_begin(rival, FRAME_WRITE, record_size(&header), 0), &header, 0, "a", "7");
	require(peer_exchange(rival) == RPKV_OK);
	peer_reply(rival);
}

/* Says whether it made progress, by the measure of server/connection.c. */
static bool run_turn(struct scene *scene)
{
	struct redis *redis = &scene->redis;
	size_t consumed = execute(scene);

	require(++scene->turns < MOST_TURNS);
	if (scene->rival != NULL && !commit_queue_is_empty(&scene->queue))
		write_as_rival(scene->rival);
	commit_queue_drain(&scene->queue);
	require(redis_collect(redis, &consumed) == RPKV_OK);

	const bool worked = redis->session->worked;

	redis->session->worked = false;
	buffer_consume(&scene->in, consumed);

	const size_t sent = buffer_length(&redis->out);

	for (struct input output = {buffer_data(&redis->out), sent}; output.length > 0;
	     scene->answers++)
		take_answer(&output);
	buffer_clear(&redis->out);
	return consumed > 0 || worked || sent > 0;
}

/* With no progress the server sleeps, so nothing but part of a request may be left. */
static void require_rest(struct scene *scene)
{
	struct resp_reader reader = {.limit = scene->redis.reader.limit,
	                             .skipping = scene->redis.reader.skipping,
	                             .skipped_words = scene->redis.reader.skipped_words,
	                             .skipped_bytes = scene->redis.reader.skipped_bytes};
	size_t consumed = 0;

	require(!redis_is_busy(&scene->redis) && buffer_length(&scene->redis.frames) == 0 &&
	        buffer_length(&scene->peer.session.out) == 0);
	if (scene->redis.mode.is_closing)
		return;
	require(resp_read(&reader, buffer_data(&scene->in), buffer_length(&scene->in), &consumed) ==
	        RESP_INCOMPLETE);
	require(consumed == 0);
	resp_reader_free(&reader);
}

/* Those that deserve an answer, if the bytes come all at once. */
static size_t count_requests(struct input input, size_t limit)
{
	struct resp_reader reader = {.limit = limit};
	enum resp_outcome outcome = RESP_REQUEST;
	size_t count = 0;

	while (outcome == RESP_REQUEST || outcome == RESP_OVERSIZED) {
		size_t consumed = 0;

		outcome = resp_read(&reader, input.bytes, input.length, &consumed);
		input = (struct input){input.bytes + consumed, input.length - consumed};
		count += outcome == RESP_REQUEST ? buffer_length(&reader.words) > 0
		                                 : outcome != RESP_INCOMPLETE;
	}
	resp_reader_free(&reader);
	return count;
}

static void play(struct scene *scene, struct steering steering, struct input input)
{
	const size_t limit = scene->redis.reader.limit;
	const size_t requests = count_requests(input, limit);

	for (size_t turn = 0; input.length > 0 && !scene->redis.mode.is_closing; turn++) {
		const size_t piece = steering.pieces[turn % COUNT_OF(steering.pieces)];
		const size_t length = piece == 0 ? input.length : min_u64(piece, input.length);

		input_take(&input, must_have(buffer_extend(&scene->in, length)), length);
		while (run_turn(scene))
			continue;
		require_rest(scene);
		if (steering.options & TIME_PASSES) {
			scene->arena->plain.now_ms += 1000;
			engine_tick(scene->store);
			redis_trim(&scene->redis);
		}
	}
	/* Admission raises the limit, and so changes what counts as a request. */
	if (scene->redis.reader.limit == limit)
		require(scene->redis.mode.is_closing ? scene->answers <= requests
		                                     : scene->answers == requests);
}

static void inspect(struct store *store, bool must_be_empty)
{
	struct peer bystander;
	rpkv_store_stats stats = {0};

	require(peer_open(&bystander, store) == RPKV_OK);
	read_everything(&bystander);
	require(check_everything(&bystander) == 0);
	frame_payload(peer_ask(&bystander, FRAME_STATS, NULL, 0), &stats, sizeof(stats));
	require(!must_be_empty || stats.keys == 0);
	peer_close(&bystander);
}

static struct secret load_secret(void)
{
	const int file = memfd_create("secret", 0);
	struct secret secret;
	char path[32];

	require(file >= 0 && dprintf(file, SECRET) > 0);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	require(secret_load(path, &secret) == RPKV_OK);
	close(file);
	return secret;
}

static struct gate *open_gate(bool has_secret)
{
	const struct secret secret = has_secret ? load_secret() : (struct secret){0};
	struct gate *gate;

	require(gate_open(&secret, &gate) == RPKV_OK);
	require(gate_knows_secret(gate, SECRET, strlen(SECRET), &(struct admission){0}));
	return gate;
}

void fuzz_one(struct input input)
{
	static const struct medium medium = {.kind = RPKV_MEDIUM_DEVDAX};
	const struct session_host host = {
		.medium = &medium, .builds_records = true, .wake = peer_wake};
	struct scene scene = {.arena = arena_format()};
	struct steering steering;
	struct redis_service *service = NULL;
	struct peer rival;

	input_take(&input, &steering, sizeof(steering));

	struct gate *gate = open_gate(steering.options & HAS_SECRET);

	require(engine_open(&scene.arena->layout, (struct store_options){0}, &scene.store) ==
	        RPKV_OK);
	commit_queue_open(&scene.queue, scene.store);
	session_open(&scene.peer.session, scene.store, &host);
	require(redis_service_open(gate, 1, &service) == RPKV_OK &&
	        peer_open(&rival, scene.store) == RPKV_OK);
	service->time_limit_ns = TIME_LIMIT_NS;
	scene.rival = steering.options & HAS_RIVAL ? &rival : NULL;
	redis_open(&scene.redis, &scene.peer.session, service, 0);
	if (steering.options & SMALL_LIMIT)
		scene.redis.reader.limit = 64;

	const size_t first_limit = scene.redis.reader.limit;

	play(&scene, steering, input);

	const bool stayed_a_stranger =
		steering.options & HAS_SECRET && scene.redis.reader.limit == first_limit;

	redis_close(&scene.redis);
	redis_service_close(service);
	peer_close(&rival);
	buffer_free(&scene.in);
	peer_close(&scene.peer);
	commit_queue_close(&scene.queue);
	inspect(scene.store, stayed_a_stranger);
	engine_close(scene.store);
	gate_close(gate);
}

static void seed_script(struct steering steering, const char *greeting, const char *script)
{
	struct buffer seed = {0};

	require(buffer_append(&seed, &steering, sizeof(steering)) == RPKV_OK &&
	        buffer_append(&seed, greeting, strlen(greeting)) == RPKV_OK &&
	        buffer_append(&seed, script, strlen(script)) == RPKV_OK);
	seed_bytes(buffer_data(&seed), buffer_length(&seed));
	buffer_free(&seed);
}

void fuzz_make_seeds(void)
{
	static const char *const scripts[] = {
		"*3\r\n$3\r\nSET\r\n$1\r\na\r\n$1\r\n1\r\n*2\r\n$3\r\nGET\r\n$1\r\na\r\n*0\r\n",
		"set a 1 nx ex 2\nset a 2 xx get px 900\nsetex b 3 x\nttl a\npttl b\nexpire b 0\n",
		"incr n\nincrby n 9223372036854775806\nincr n\ndecr m\ndecrby m 5\nexpire n 1\n",
		"mset a 1 b 2 a 3\nmget a b c\nexists a a c\ndel a b a\ndbsize\ninfo\n",
		"mset ab 1 cd 2\nscan 0 match [^c-d]*\\b? count 1\nscan 1\n",
		"set \"a\\x00\\n\" 'it\\'s'\necho \"\"\nping\nlpush a b\nquit\nping\n",
		"hello 2 setname x\nhello 3\nselect 0\nclient setinfo a b\nconfig get "
		"save\ncommand\n",
		"*2\r\n$4\r\nincr\r\n$1\r\na\r\n*2\r\n$4\r\nincr\r\n$1\r\na\r\nget a\n",
		"watch a b\nmulti\nincr a\nappend b x\nget a\nexec\nmulti\nincr a\ndbsize\nexec\n",
		"hello 3\nmulti\nset a 1\nkeys *\nrandomkey\nscan 0\nflushdb\ninfo "
		"all\nexec\nreset\n",
		"multi\nnosuch\nexec\nmulti\nset b 1\ndiscard\nwatch a\nunwatch\nwait 0 0\ntime\n",
		"setnx a abc\nsetrange a 5 z\ngetrange a 1 -2\ncopy a b\nlcs a b idx\nrename a c\n"
		"getex c exat 1800000000\npersist c\ngetdel b\nincrbyfloat f 1.5\nkeys "
		"?\nflushall\n",
		"eval \"return {redis.call('incr',KEYS[1]),redis.pcall('keys','*'),{map={a=1}}}\" "
		"1 a\n"
		"script load 'return 1'\nevalsha e0e1f9fabfc9d4800c877a703b823ac0578ff8db 0\n"
		"script flush\n",
		"eval \"return "
		"{ARGV[1]:find('(%a+)%f[%d]%1?.-$'),ARGV[1]:gsub('[^%s]%b()','%0')}\" 0 "
		"ab1(c)\neval 'return cjson.encode({1})' 0\neval 'while 1 do pcall(error) end' 0\n",
		"*3\r\n$3\r\nset\r\n$50\r\n01234567890123456789012345678901234567890123456789\r\n"
		"$1\r\nv\r\nping\r\n*5000\r\n$1\r\na\r\n",
	};

	for (size_t i = 0; i < COUNT_OF(scripts); i++) {
		seed_script((struct steering){0}, "", scripts[i]);
		seed_script((struct steering){HAS_RIVAL, {30, 0}}, "", scripts[i]);
		seed_script((struct steering){TIME_PASSES | SMALL_LIMIT, {1, 7, 20}}, "",
		            scripts[i]);
		seed_script((struct steering){HAS_SECRET, {9, 0}}, "auth wrong\n", scripts[i]);
		seed_script((struct steering){HAS_SECRET, {3, 30, 2}},
		            i % 2 ? "auth " SECRET "\n" : "hello 2 auth default " SECRET "\n",
		            scripts[i]);
	}
}
