#include "tools/kvserver/reloader.h"

#include <signal.h>

#include "kv/base/error.h"
#include "tools/common/program.h"

static sigset_t hang_up(void)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGHUP);
	return signals;
}

void reloader_prepare(void)
{
	const sigset_t signals = hang_up();

	pthread_sigmask(SIG_BLOCK, &signals, NULL);
}

static void *reload_on_each_signal(void *context)
{
	struct reloader *reloader = context;
	const sigset_t signals = hang_up();

	for (int number = 0; sigwait(&signals, &number) == 0 && !reloader->stops;) {
		if (rpkv_server_reload(reloader->server) == RPKV_OK)
			program_say("reread the secrets and certificates");
		else
			program_say("keeps its old secrets and certificates: %s", rpkv_errmsg());
	}
	return NULL;
}

int reloader_start(struct reloader *reloader, rpkv_server *server)
{
	reloader->server = server;
	errno = pthread_create(&reloader->thread, NULL, reload_on_each_signal, reloader);
	if (errno == 0)
		return RPKV_OK;
	reloader->server = NULL;
	return fail_errno("cannot start a thread");
}

void reloader_stop(struct reloader *reloader)
{
	if (reloader->server == NULL)
		return;
	reloader->stops = true;
	pthread_kill(reloader->thread, SIGHUP);
	pthread_join(reloader->thread, NULL);
}
