/*
 * A queue pair as hostile as hardware, under the real transport/channel*.c. nic.c posts requests
 * and takes completions; nic_target.h says how the other side carries them out.
 */
#ifndef TESTS_STACK_NIC_H
#define TESTS_STACK_NIC_H

#include "tests/stack/network.h"

/* Replaces the transport's stream and one-sided access. */
void nic_equip(struct transport *transport);

/* Gives an end its queue pair, with the receives posted. */
void nic_open(struct end *end, bool is_client);
void nic_close(struct end *end);

/* Puts a SEND that has arrived, or a completion, into the end's completion queue. */
void nic_take(struct end *end, const struct packet *packet);

#endif
