/*
 * A library handle that threads share, and that a forked child opens again.
 *
 * No Python code may run during a turn, since a finaliser or a signal handler could ask for the
 * same one. So make only bytes then; tuples and exceptions can start the garbage collector.
 */
#ifndef CLIENT_PYTHON_NATIVE_HANDLE_H
#define CLIENT_PYTHON_NATIVE_HANDLE_H

#include "turn.h"

/* The library wants cursors closed before their handle, in whichever order Python drops them. */
struct walk {
	LIST_ENTRY(walk) entry;
	rpkv_cursor *cursor; /* NULL once it is closed and off the list */
};

struct handle {
	PyObject base;
	rpkv *db; /* NULL until this process has opened it */
	struct turn turn;
	unsigned generation;
	bool is_closed;
	bool stays_here; /* a named writer or a follower, which opening again would not continue */
	bool append_was_refused; /* here, where the library did not see it fail */
	rpkv_follower *follower;
	LIST_HEAD(, walk) walks;
	PyObject *registered; /* a list of memoryviews, until it is closed */
	PyObject *settings;   /* owns the strings of the next two */
	const char *address;
	rpkv_options options;
};

bool handles_watch_forks(void);

/* Takes the turn, and leaves the handle as it is. If that fails, as turn_take, nothing is raised.
 */
bool handle_take_turn(struct handle *handle);

/* Takes the turn, with `db` open. Else it raises. */
bool handle_enter(struct handle *handle);

static inline void handle_leave(struct handle *handle)
{
	turn_give(&handle->turn);
}

/* During a turn. */
void handle_end_walk(struct walk *walk);

PyObject *handle_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords);
void handle_dealloc(PyObject *self);
PyObject *handle_open(struct handle *handle, PyObject *arguments);
PyObject *handle_close(struct handle *handle, PyObject *unused);
PyObject *handle_is_closed(PyObject *self, void *unused);

#endif
