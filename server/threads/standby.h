/*
 * A second thread for a loop whose commits wait for a disk. One of the two is the loop at any time,
 * and the other does its one slow job, or sleeps.
 *
 * Handing a job over costs two wake-ups, which a lone writer would feel. So a loop with nothing
 * else to do may do the job itself, while the standby watches its epoll set and becomes the loop as
 * soon as anything happens there.
 */
#ifndef SERVER_STANDBY_H
#define SERVER_STANDBY_H

#include <stdatomic.h>
#include <stdbool.h>

struct standby {
	void (*job)(void *context);
	void *context;
	int loop_fd;  /* the loop's epoll set */
	int sleep_fd; /* the standby's, with the one above and the one below */
	int bell_fd;
	int done_fd; /* for the loop's set: readable once the other thread has done the job */
	atomic_bool job_is_posted;
	atomic_bool job_is_done;
	atomic_bool loop_is_vacant;
	atomic_bool dismissed;
};

int standby_open(struct standby *standby, int loop_fd, void (*job)(void *context), void *context);
void standby_close(struct standby *standby);

/* The standby does the job. */
void standby_post(struct standby *standby);

/* This thread does it. False if the other has become the loop meanwhile, which this must leave. */
bool standby_cover(struct standby *standby);

/* For the loop: whether the other thread has done the job. It says so once. */
bool standby_take_done(struct standby *standby);

/* For the loop, when `done_fd` is readable. */
void standby_woken(const struct standby *standby);

/* Does posted jobs, until this thread is the loop (true) or is dismissed (false). */
bool standby_wait(struct standby *standby);

void standby_dismiss(struct standby *standby);

/* Undoes that, while no thread uses it. */
void standby_recall(struct standby *standby);

#endif
