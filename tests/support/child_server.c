#include "tests/support/child_server.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define READY_WITHIN_MS 60000

static bool complain(const char *what)
{
	fprintf(stderr, "the child kvserver %s\n", what);
	return false;
}

static _Noreturn void become_server(const struct child_server *server, const char *program,
                                    pid_t parent, int output)
{
	const char *words[10] = {program, "--pool", server->pool, "--listen",
	                         server->address[0] != '\0' ? server->address : server->listen};
	char *arguments[10];
	size_t count = 5;

	if (server->direct_write_to_pmem)
		words[count++] = "--direct-write-to-pmem";
	if (server->auth_file != NULL) {
		words[count++] = "--auth-file";
		words[count++] = server->auth_file;
	}
	/* execv changes none of them, but its prototype lacks the const. */
	memcpy(arguments, words, sizeof(arguments));
	/* A test that crashes must not leave a paused server behind. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
	    dup2(output, STDOUT_FILENO) >= 0)
		execv(program, arguments);
	perror(program);
	_exit(127);
}

static bool read_address(struct child_server *server, int input)
{
	struct pollfd readable = {.fd = input, .events = POLLIN};
	char line[sizeof(server->address)] = "";
	size_t length = 0;

	while (strchr(line, '\n') == NULL) {
		if (poll(&readable, 1, READY_WITHIN_MS) != 1)
			return false;

		const ssize_t got = read(input, line + length, sizeof(line) - 1 - length);

		if (got <= 0)
			return false;
		length += (size_t)got;
	}
	return sscanf(line, "ready %127s", server->address) == 1;
}

bool child_server_start(struct child_server *server)
{
	const char *build = getenv("BUILD");
	const pid_t parent = getpid();
	char program[PATH_MAX];
	int ends[2];

	if (server->pid != 0)
		return complain("is already running");
	snprintf(program, sizeof(program), "%s/bin/kvserver", build != NULL ? build : "build");
	if (pipe2(ends, O_CLOEXEC) != 0)
		return complain("got no pipe");

	const pid_t pid = fork();

	if (pid == 0)
		become_server(server, program, parent, ends[1]);
	close(ends[1]);
	server->pid = pid > 0 ? pid : 0;

	const bool ready = pid > 0 && read_address(server, ends[0]);

	close(ends[0]);
	if (!ready)
		child_server_kill(server);
	return ready || complain("did not become ready");
}

static bool signal_and_wait(struct child_server *server, int signal_number, int flags, int *status)
{
	if (server->pid == 0 || kill(server->pid, signal_number) != 0 ||
	    waitpid(server->pid, status, flags) != server->pid)
		return false;
	if (WIFEXITED(*status) || WIFSIGNALED(*status))
		server->pid = 0;
	return true;
}

bool child_server_pause(struct child_server *server)
{
	int status;

	return (signal_and_wait(server, SIGSTOP, WUNTRACED, &status) && WIFSTOPPED(status)) ||
	       complain("ended before it was paused");
}

bool child_server_resume(struct child_server *server)
{
	return (server->pid != 0 && kill(server->pid, SIGCONT) == 0) ||
	       complain("ended before it was resumed");
}

bool child_server_stop(struct child_server *server)
{
	int status;

	return (child_server_resume(server) && signal_and_wait(server, SIGTERM, 0, &status) &&
	        WIFEXITED(status) && WEXITSTATUS(status) == 0) ||
	       complain("did not exit cleanly on SIGTERM");
}

bool child_server_kill(struct child_server *server)
{
	int status;

	return server->pid == 0 ||
	       (signal_and_wait(server, SIGKILL, 0, &status) && WIFSIGNALED(status) &&
	        WTERMSIG(status) == SIGKILL) ||
	       complain("had ended before it was killed");
}

bool child_server_restart(struct child_server *server)
{
	return child_server_kill(server) && child_server_start(server);
}
