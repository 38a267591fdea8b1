/*
 * The last resort for a write that adds no live bytes, when cleaning has found it no room. That
 * happens where the budget has promised too much: in a pool of format 1 with mixed large values,
 * one that batches have overdrawn, or one that has lost segments to damage.
 *
 * The write goes into a segment of the cleaner's reserve. What shared a segment with the record
 * that it replaces is certain to fit beside it, so moving that there wins the reserve back.
 */
#ifndef KV_WRITE_LOAN_H
#define KV_WRITE_LOAN_H

#include "kv/write/write.h"

/* Gives a writer without a lease one on the reserve, for this batch alone. Else RPKV_FULL. */
int loan_take(struct writer *writer, const struct write *batch);

/* Ends that lease, once the batch has its status. */
void loan_repay(struct writer *writer, const struct write *batch);

#endif
