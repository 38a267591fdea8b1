#include "tools/common/program.h"

#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "kv/base/error.h"

static const char *program_name = "rpkv";

/*
 * A closed standard descriptor would be reused for the pool, and a message would then overwrite
 * it. The stand-in is opened the wrong way round, so that using it still fails.
 */
static void occupy_standard_descriptors(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 &&
		    open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) < 0)
			_exit(EXIT_FAILED);
}

void program_start(const char *name)
{
	program_name = name;
	occupy_standard_descriptors();
	signal(SIGPIPE, SIG_IGN);
}

void program_say(const char *format, ...)
{
	char line[2 * ERROR_TEXT_BYTES];
	char escaped[2 * sizeof(line)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	fprintf(stderr, "%s: %s\n", program_name, escape_line(line, escaped, sizeof(escaped)));
}

/* The usual soft limit of 1,024 exists for select(), which no program here uses. */
void program_raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur == limit.rlim_max)
		return;
	limit.rlim_cur = limit.rlim_max;
	if (setrlimit(RLIMIT_NOFILE, &limit) != 0)
		program_say("cannot raise the limit on descriptors, which bounds the connections; "
		            "see ulimit -n");
}

void program_print_version(void)
{
	printf("%s %s\n", program_name, rpkv_version());
}

int program_flush_output(void)
{
	if (fflush(stdout) != 0 || ferror(stdout))
		return fail_errno("cannot write to standard output");
	return RPKV_OK;
}

int program_finish(int status)
{
	if (status == RPKV_OK)
		status = program_flush_output();
	if (status == RPKV_OK)
		return EXIT_DONE;
	/* A report goes before the complaint about it. */
	fflush(stdout);
	program_say("%s", rpkv_errmsg());
	switch (status) {
	case RPKV_NOT_FOUND:
	case RPKV_CONFLICT:
		return EXIT_NOT_MET;
	case RPKV_INVALID:
		return EXIT_USAGE;
	case RPKV_UNKNOWN:
		return EXIT_UNKNOWN;
	default:
		return EXIT_FAILED;
	}
}
