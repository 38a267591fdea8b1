/*
 * Finding a group's primary. A handle goes where it is sent, and otherwise tries its addresses in
 * turn. A primary that is paused or cut off closes no link, so while its server is silent a handle
 * also asks the other members, on a second link, whether there is a newer one.
 */
#ifndef CLIENT_REMOTE_MEMBERS_H
#define CLIENT_REMOTE_MEMBERS_H

#include "client/remote/uplink.h"
#include "kv/wire/group_message.h"

struct members {
	struct address_list given;
	size_t next;
	bool is_group; /* it was given several addresses, or a server has said so */
	bool was_sent_on;
	bool has_lead;           /* to follow at the next connect */
	bool lead_is_barred;     /* the last, since only one of it and the handle has TLS */
	uint32_t leads_in_a_row; /* that it has followed without finding a primary */
	struct address lead;
	char lead_name[ADDRESS_TEXT_BYTES]; /* the last, for a message */
	uint32_t term;                      /* of the primary that it has or is sent to; or 0 */
	struct uplink scout;
	size_t next_scouted;
	uint64_t scout_due_ns; /* when to begin asking, or to give the present answer up */
};

void members_open(struct members *members, const struct address_list *given);

/* Points a link that is down at the address to try next. */
int members_choose(struct members *members, struct uplink *server);

/* From a welcome. Only a primary's has a term, and ends the search. */
void members_take_term(struct members *members, uint32_t term);

/* Takes a FRAME_MOVED, and sets an error that says what it means. */
int members_take_lead(struct members *members, const uint8_t *frame);

/* The server has been heard from, or owes nothing. */
void members_rest(struct members *members, uint64_t now_ns);

/*
 * While it is silent, as it may be for long to one that only follows. True if there is a newer
 * primary, to which the next connect then goes.
 */
bool members_scout(struct members *members, const struct uplink *server,
                   struct credentials *credentials, bool only_follows, uint64_t now_ns);

/* When members_scout has work. */
uint64_t members_due_ns(const struct members *members, uint64_t now_ns);

#endif
