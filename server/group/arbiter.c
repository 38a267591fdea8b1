#include "server/group/arbiter.h"

#include <stdio.h>
#include <sys/eventfd.h>

int arbiter_call(const struct arbiter *arbiter, const struct roster *wanted, struct roster *current)
{
	rpkv_group_value proposal;
	rpkv_group_value answer = {0};

	if (wanted != NULL)
		roster_encode(wanted, &proposal);

	const int status =
		arbiter->call(arbiter->context, wanted != NULL ? &proposal : NULL, &answer);

	END_TEXT(answer.text);
	if (status != RPKV_OK && status != RPKV_CONFLICT)
		return fail(status, "%s", answer.text);
	if (status == RPKV_CONFLICT || wanted == NULL)
		return roster_decode(&answer, current) == RPKV_OK ? status : RPKV_CORRUPT;
	*current = *wanted;
	current->revision = answer.revision;
	return RPKV_OK;
}

static bool answer(void *context)
{
	struct arbiter *arbiter = context;

	if (atomic_load(&arbiter->state) != CALL_POSTED)
		return false;
	arbiter->status =
		arbiter_call(arbiter, arbiter->swaps ? &arbiter->wanted : NULL, &arbiter->current);
	snprintf(arbiter->failure, sizeof(arbiter->failure), "%s", rpkv_errmsg());
	atomic_store(&arbiter->state, CALL_ANSWERED);
	eventfd_write(arbiter->bell_fd, 1);
	return true;
}

void arbiter_open(struct arbiter *arbiter, rpkv_arbiter *call, void *context, int bell_fd)
{
	*arbiter = (struct arbiter){.call = call, .context = context, .bell_fd = bell_fd};
	worker_open(&arbiter->worker, answer, arbiter);
}

void arbiter_post(struct arbiter *arbiter, const struct roster *wanted)
{
	arbiter->swaps = wanted != NULL;
	if (wanted != NULL)
		arbiter->wanted = *wanted;
	atomic_store(&arbiter->state, CALL_POSTED);
	worker_wake(&arbiter->worker);
}

bool arbiter_take_answer(struct arbiter *arbiter)
{
	if (atomic_load(&arbiter->state) != CALL_ANSWERED)
		return false;
	atomic_store(&arbiter->state, CALL_NONE);
	return true;
}

void arbiter_close(struct arbiter *arbiter)
{
	worker_stop(&arbiter->worker);
	atomic_store(&arbiter->state, CALL_NONE);
	worker_close(&arbiter->worker);
}
