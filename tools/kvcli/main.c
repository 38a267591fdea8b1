/* kvcli: the tables of options and commands, and the checks that they imply. */
#include <stdio.h>
#include <unistd.h>

#include "kv/base/bytes.h"
#include "kv/base/error.h"
#include "kv/base/parse.h"
#include "tools/common/options.h"
#include "tools/common/program.h"
#include "tools/common/store.h"
#include "tools/kvcli/commands.h"
#include "tools/kvcli/redis/url.h"

enum option_id {
	OPTION_STORE,
	OPTION_METHOD,
	OPTION_READS,
	OPTION_WRITER,
	OPTION_TIMEOUT,
	OPTION_AUTH_FILE,
	OPTION_TLS_CA,
	OPTION_TLS_CERT,
	OPTION_TLS_KEY,
	OPTION_READ_ONLY,
	OPTION_HELP,
	OPTION_VERSION,
	/* From here on, an option is only for the commands that list it. */
	OPTION_SIZE,
	OPTION_MAX_VALUE,
	OPTION_APPEND,
	OPTION_TTL,
	OPTION_IF_ABSENT,
	OPTION_IF_VERSION,
	OPTION_JSON,
	OPTION_FORMAT,
	OPTION_SALVAGE,
	OPTION_NULL,
	OPTION_PREFIX,
	OPTION_FROM,
	OPTION_TO,
	OPTION_ALL,
	OPTION_REVERSE,
	OPTION_LIMIT,
	OPTION_UNTIL,
	OPTION_SNAPSHOT,
	OPTION_POSITIONS,
	OPTION_FORCE,
};

#define FIRST_COMMAND_OPTION OPTION_SIZE
#define FIELD(name) offsetof(struct invocation, name)

static int option_ttl(const char *text, void *field)
{
	uint64_t *milliseconds = field;
	const int status = parse_time(text, milliseconds);

	if (status == RPKV_OK && *milliseconds == 0)
		return fail(RPKV_INVALID,
		            "give at least 1ms, or leave it out for a key that stays");
	return status;
}

static int option_version(const char *text, void *field)
{
	struct optional_number *condition = field;

	condition->given = true;
	if (parse_count(text, &condition->number) != RPKV_OK)
		return fail(RPKV_INVALID, "'%s' is not a version; 'kvcli get KEY --json' shows it",
		            shown(text));
	return RPKV_OK;
}

static int option_limit(const char *text, void *field)
{
	struct optional_number *limit = field;

	limit->given = true;
	return parse_count(text, &limit->number);
}

static int option_format(const char *text, void *field)
{
	enum dump_format *format = field;

	if (strcmp(text, "jsonl") == 0 || strcmp(text, "json") == 0)
		*format = FORMAT_JSON_LINES;
	else if (strcmp(text, "mdb") == 0)
		*format = FORMAT_MDB;
	else
		return fail(RPKV_INVALID, "'%s' is not a format; give jsonl or mdb", shown(text));
	return RPKV_OK;
}

static const struct option_spec options[] = {
	[OPTION_STORE] = {"--store", "-s", "ADDRESS", option_text, FIELD(address),
                          "the store ($RPKV_STORE, else rpkv.pool)"},
	[OPTION_METHOD] = {"--method", NULL, "METHOD", option_method, FIELD(store.method),
                           "auto, apm or gpspm (auto)"},
	[OPTION_READS] = {"--reads", NULL, "KIND", option_reads, FIELD(store.reads),
                          "auto, one-sided or served (auto)"},
	[OPTION_WRITER] = {"--writer", NULL, "NAME", option_text, FIELD(store.writer_name),
                           "take this name, and fence its earlier holder"},
	[OPTION_TIMEOUT] = {"--timeout", NULL, "TIME", option_timeout, FIELD(store.timeout_ms),
                            "how long to wait for the store (10s)"},
	[OPTION_AUTH_FILE] = {"--auth-file", NULL, "FILE", option_text, FIELD(store.auth_file),
                              "holds the server's secret"},
	[OPTION_TLS_CA] = {"--tls-ca", NULL, "FILE", option_text, FIELD(store.tls_ca_file),
                           "for tls://, trust this authority (the system's)"},
	[OPTION_TLS_CERT] = {"--tls-cert", NULL, "FILE", option_text, FIELD(store.tls_cert_file),
                             "show the server this certificate"},
	[OPTION_TLS_KEY] = {"--tls-key", NULL, "FILE", option_text, FIELD(store.tls_key_file),
                            "with this key"},
	[OPTION_READ_ONLY] = {"--read-only", NULL, NULL, option_flag, FIELD(store.read_only),
                              "change nothing, and share a pool with readers"},
	[OPTION_HELP] = {"--help", "-h", NULL, option_flag, FIELD(help), "print this help"},
	[OPTION_VERSION] = {"--version", NULL, NULL, option_flag, FIELD(version),
                            "print the version"},
	[OPTION_SIZE] = {"--size", NULL, "SIZE", option_size, FIELD(store.pool_size),
                         "create, copy: the pool's size, from 64M (256M)"},
	[OPTION_MAX_VALUE] = {"--max-value", NULL, "SIZE", option_size, FIELD(store.max_value),
                              "create, copy: the largest value, up to 64M (1M)"},
	[OPTION_APPEND] = {"--append", NULL, NULL, option_flag, FIELD(append),
                           "put: write by rpkv_append; it still replaces"},
	[OPTION_TTL] = {"--ttl", NULL, "TIME", option_ttl, FIELD(ttl_ms),
                        "put: the key expires after this time"},
	[OPTION_IF_ABSENT] = {"--if-absent", NULL, NULL, option_flag, FIELD(if_absent),
                              "put: only if the key does not exist"},
	[OPTION_IF_VERSION] = {"--if-version", NULL, "N", option_version, FIELD(if_version),
                               "put, del: only if the key has this version"},
	[OPTION_JSON] = {"--json", NULL, NULL, option_flag, FIELD(json),
                         "get, stats, group, clients: print JSON"},
	[OPTION_FORMAT] = {"--format", NULL, "FORMAT", option_format, FIELD(format),
                           "dump, load: jsonl or mdb (LMDB's dump format)"},
	[OPTION_SALVAGE] = {"--salvage", NULL, NULL, option_flag, FIELD(salvage),
                            "copy: rescue what is intact in a damaged pool"},
	[OPTION_NULL] = {"--null", "-0", NULL, option_flag, FIELD(raw_keys),
                         "keys: raw keys, each ended by a zero byte"},
	[OPTION_PREFIX] = {"--prefix", NULL, "PREFIX", option_text, FIELD(prefix),
                           "del: the keys that begin so"},
	[OPTION_FROM] = {"--from", NULL, "START", option_text, FIELD(from),
                         "scan, del: the lowest key; follow: a position (now)"},
	[OPTION_TO] = {"--to", NULL, "KEY", option_text, FIELD(to),
                       "scan, del: only the keys below this one"},
	[OPTION_ALL] = {"--all", NULL, NULL, option_flag, FIELD(all), "del: every key is meant"},
	[OPTION_REVERSE] = {"--reverse", NULL, NULL, option_flag, FIELD(reverse),
                            "scan: from the highest key down"},
	[OPTION_LIMIT] = {"--limit", NULL, "N", option_limit, FIELD(limit),
                          "scan: only the first N"},
	[OPTION_UNTIL] = {"--until", NULL, "END", option_text, FIELD(until),
                          "follow: stop at this position, or at 'now'"},
	[OPTION_SNAPSHOT] = {"--snapshot", NULL, NULL, option_flag, FIELD(snapshot),
                             "follow: begin with the store's contents"},
	[OPTION_POSITIONS] = {"--positions", NULL, NULL, option_flag, FIELD(positions),
                              "follow: also print how far it has come"},
	[OPTION_FORCE] = {"--force", NULL, NULL, option_flag, FIELD(force),
                          "group promote: refound it, losing what NAME lacks"},
};

static const struct command {
	const char *name;
	const char *usage;
	size_t min_arguments;
	size_t max_arguments;
	uint64_t own_options;
	int (*run)(const struct invocation *call);
	const char *help;
} commands[] = {
	{"create", "create", 0, 0, OPTION_BIT(OPTION_SIZE) | OPTION_BIT(OPTION_MAX_VALUE),
         command_create, "make a pool; never overwrites anything"},
	{"put", "put KEY [VALUE]", 1, 2,
         OPTION_BIT(OPTION_APPEND) | OPTION_BIT(OPTION_TTL) | OPTION_BIT(OPTION_IF_ABSENT) |
                 OPTION_BIT(OPTION_IF_VERSION),
         command_put, "set a key; without VALUE, read standard input"},
	{"get", "get KEY", 1, 1, OPTION_BIT(OPTION_JSON), command_get, "print a key's exact bytes"},
	{"del", "del KEY", 0, 1,
         OPTION_BIT(OPTION_IF_VERSION) | OPTION_BIT(OPTION_PREFIX) | OPTION_BIT(OPTION_FROM) |
                 OPTION_BIT(OPTION_TO) | OPTION_BIT(OPTION_ALL),
         command_del, "delete a key, or without one a range"},
	{"keys", "keys [PREFIX]", 0, 1, OPTION_BIT(OPTION_NULL), command_keys,
         "list keys, one a line, in no order"},
	{"scan", "scan [PREFIX]", 0, 1,
         OPTION_BIT(OPTION_FROM) | OPTION_BIT(OPTION_TO) | OPTION_BIT(OPTION_REVERSE) |
                 OPTION_BIT(OPTION_LIMIT),
         command_scan, "print records in the order of their keys"},
	{"follow", "follow [PREFIX]", 0, 1,
         OPTION_BIT(OPTION_FROM) | OPTION_BIT(OPTION_UNTIL) | OPTION_BIT(OPTION_SNAPSHOT) |
                 OPTION_BIT(OPTION_POSITIONS),
         command_follow, "print each change, and wait for more"},
	{"dump", "dump", 0, 0, OPTION_BIT(OPTION_FORMAT), command_dump,
         "print the store as of one instant"},
	{"load", "load [FILE|redis://HOST]", 0, 1, OPTION_BIT(OPTION_FORMAT), command_load,
         "put JSON Lines, an mdb_dump or a Redis's strings"},
	{"copy", "copy DEST", 1, 1,
         OPTION_BIT(OPTION_SIZE) | OPTION_BIT(OPTION_MAX_VALUE) | OPTION_BIT(OPTION_SALVAGE),
         command_copy, "copy into a new pool, by default of the same size"},
	{"grow", "grow SIZE", 1, 1, 0, command_grow,
         "grow the pool in place, also while it is served"},
	{"history", "history SIZE", 1, 1, 0, command_history,
         "keep so much of the changes for follow; 0: none"},
	{"upgrade", "upgrade", 0, 0, 0, command_upgrade, "bring a pool of release 1.0 to format 2"},
	{"check", "check", 0, 0, 0, command_check, "verify every record, and name what is damaged"},
	{"stats", "stats", 0, 0, OPTION_BIT(OPTION_JSON), command_stats, "describe the store"},
	{"group", "group [ORDER NAME]", 0, 2, OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_FORCE),
         command_group, "describe a group; or promote or remove a member"},
	{"clients", "clients [kill ID]", 0, 2, OPTION_BIT(OPTION_JSON), command_clients,
         "list a server's connections, or end one"},
	{"doctor", "doctor", 0, 0, 0, command_doctor, "say what this machine offers and lacks"},
};

static void print_help(void)
{
	puts("Usage: kvcli [OPTIONS] COMMAND [ARGUMENTS]\n\nCommands:");
	for (size_t i = 0; i < COUNT_OF(commands); i++)
		printf("  %-25s %s\n", commands[i].usage, commands[i].help);
	putchar('\n');
	options_print_help(options, COUNT_OF(options));
	puts("\nAn address is a pool's path, shm://PATH, or HOST[:PORT] after tcp://, tls://,\n"
	     "rdma:// or ofi://. A group's are joined by commas. Options may also follow the\n"
	     "command; -- ends them.\n\n"
	     "Exit status: 0 done; 1 key not found or condition not met; 2 wrong usage;\n"
	     "3 any other failure; 4 the write may or may not have happened.");
}

static const struct command *find_command(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(commands); i++)
		if (strcmp(commands[i].name, name) == 0)
			return &commands[i];
	return NULL;
}

/* A Redis's URL in the wrong place may still hold a password. */
static const char *without_login(const char *word)
{
	return is_redis_url(word) ? "redis://..." : word;
}

static int check_usage(const struct command *command, const struct invocation *call, uint64_t given)
{
	struct address_list addresses;

	for (size_t i = FIRST_COMMAND_OPTION; i < COUNT_OF(options); i++)
		if ((given & ~command->own_options & OPTION_BIT(i)) != 0)
			return fail(RPKV_INVALID, "%s does not take %s; see --help", command->name,
			            options[i].name);
	if (call->argument_count < command->min_arguments)
		return fail(RPKV_INVALID, "an argument is missing; usage: kvcli %s",
		            command->usage);
	if (call->argument_count > command->max_arguments)
		return fail(RPKV_INVALID, "unexpected argument '%s'; usage: kvcli %s",
		            shown(without_login(call->arguments[command->max_arguments])),
		            command->usage);
	if ((is_redis_url(call->address) && strchr(call->address, '@') != NULL) ||
	    (command->run == command_copy && is_redis_url(call->arguments[0])))
		return fail(RPKV_INVALID, "a Redis cannot be the store; to copy from one, use "
		                          "'kvcli -s STORE load redis://HOST'");
	return parse_address_list(call->address, &addresses);
}

/* To load, the empty output of a dump that was called wrongly would be that of an empty store. */
static int refuse_usage(const struct invocation *call, const char *command, int status)
{
	const bool is_dump = command != NULL && strcmp(command, "dump") == 0;

	return is_dump && !isatty(STDOUT_FILENO) ? dump_mark_incomplete(call, status) : status;
}

/* In a line that could not be parsed, the first word that is the name of a command; or NULL. */
static const char *guess_command(int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		if (find_command(argv[i]) != NULL)
			return argv[i];
	return NULL;
}

/* To every command but keys, -0 is a negative number, and so a key or a value. */
static void take_null_option(struct invocation *call, struct command_line *line)
{
	const char *flag = options[OPTION_NULL].alias;
	size_t at = 0;

	while (at < line->word_count && strcmp(line->words[at], flag) == 0)
		at++;
	if (at < line->word_count && strcmp(line->words[at], "keys") == 0)
		call->raw_keys |= options_take_word(line, flag);
}

static int run(struct invocation *call, struct command_line *line)
{
	if (call->help) {
		print_help();
		return RPKV_OK;
	}
	if (call->version) {
		program_print_version();
		return RPKV_OK;
	}
	if (line->word_count == 0)
		return fail(RPKV_INVALID,
		            "no command was given; try 'kvcli put KEY VALUE', or see --help");
	take_null_option(call, line);

	const struct command *command = find_command(line->words[0]);

	if (command == NULL)
		return fail(RPKV_INVALID, "unknown command '%s'; see --help",
		            shown(without_login(line->words[0])));
	call->address = store_address(call->address);
	call->arguments = line->words + 1;
	call->argument_count = line->word_count - 1;

	const int status = check_usage(command, call, line->given);

	return status == RPKV_OK ? command->run(call) : refuse_usage(call, command->name, status);
}

int main(int argc, char **argv)
{
	struct invocation call = {.store = RPKV_OPTIONS_INIT};
	struct command_line line;

	program_start("kvcli");
	call.store.background_thread = true;

	const int status = options_parse(options, COUNT_OF(options), argc, argv, &call, &line);

	if (status != RPKV_OK)
		return program_finish(refuse_usage(&call, guess_command(argc, argv),
		                                   redis_url_hide_in_failure(status)));
	return program_finish(run(&call, &line));
}
