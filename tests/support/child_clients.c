#include "tests/support/child_clients.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rpkv.h"

void *shared_with_children(size_t bytes)
{
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		abort();
	return memory;
}

static _Noreturn void become_client(pid_t parent, size_t number, client_main *run)
{
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
		_exit(EXIT_FAILURE);
	/* cmocka's handlers would carry a crashed child on into the next test. */
	signal(SIGSEGV, SIG_DFL);
	signal(SIGBUS, SIG_DFL);

	const int status = run(number);

	if (status != RPKV_OK)
		fprintf(stderr, "client %zu: %s; the last failure: %s\n", number,
		        rpkv_strerror(status), rpkv_errmsg());
	_exit(status == RPKV_OK ? EXIT_SUCCESS : EXIT_FAILURE);
}

/* The first child leads a process group of them all. */
bool child_clients_start(struct child_clients *clients, size_t count, client_main *run)
{
	const pid_t parent = getpid();

	while (clients->count < count && clients->count < MOST_CHILD_CLIENTS) {
		const pid_t pid = fork();

		if (pid == 0)
			become_client(parent, clients->count, run);
		if (pid < 0) {
			perror("cannot start a client");
			return false;
		}
		clients->pids[clients->count++] = pid;
		setpgid(pid, clients->pids[0]);
	}
	return clients->count == count;
}

static bool signal_all(const struct child_clients *clients, int signal_number)
{
	return clients->count > 0 && kill(-clients->pids[0], signal_number) == 0;
}

bool child_clients_are_alive(const struct child_clients *clients)
{
	siginfo_t ended = {0};

	return waitid(P_PGID, (id_t)clients->pids[0], &ended, WEXITED | WNOHANG | WNOWAIT) == 0 &&
	       ended.si_pid == 0;
}

bool child_clients_pause(const struct child_clients *clients)
{
	bool stopped = signal_all(clients, SIGSTOP);
	siginfo_t change;

	for (size_t i = 0; i < clients->count && stopped; i++)
		stopped = waitid(P_PID, (id_t)clients->pids[i], &change,
		                 WSTOPPED | WEXITED | WNOWAIT) == 0 &&
		          change.si_code == CLD_STOPPED;
	return stopped;
}

bool child_clients_resume(const struct child_clients *clients)
{
	return signal_all(clients, SIGCONT);
}

bool child_clients_join(struct child_clients *clients)
{
	bool succeeded = true;
	int status;

	for (size_t i = 0; i < clients->count; i++)
		if (waitpid(clients->pids[i], &status, 0) < 0 || !WIFEXITED(status) ||
		    WEXITSTATUS(status) != EXIT_SUCCESS)
			succeeded = false;
	clients->count = 0;
	return succeeded;
}

void child_clients_kill(struct child_clients *clients)
{
	signal_all(clients, SIGKILL);
	child_clients_join(clients);
}
