#include "client/remote/write_records.h"

/* Writes the part of a piece that has not gone yet. `*start` is where it lies in its record. */
static int write_piece(rpkv *db, const struct write_target *target, const uint8_t *bytes,
                       uint32_t length, uint32_t *start)
{
	struct remote *remote = db->state;
	struct write_progress *writing = &remote->writing;

	while (writing->record_bytes < *start + length) {
		const uint32_t done = writing->record_bytes - *start;
		size_t taken = 0;
		const int status = target->link->transport->one_sided->write(
			target->link, target->window, target->offset + writing->bytes, bytes + done,
			length - done, &taken);

		if (status != RPKV_OK)
			return status;
		if (taken == 0)
			return RPKV_AGAIN;
		writing->bytes += (uint32_t)taken;
		writing->record_bytes += (uint32_t)taken;
		remote->progressed = true;
	}
	*start += length;
	return RPKV_OK;
}

int write_records(rpkv *db, const struct op *op, const struct write_target *target)
{
	struct write_progress *writing = &((struct remote *)db->state)->writing;

	for (struct request_record record = {.end = writing->request_offset};
	     op_next_record(db, op, &record);) {
		const struct pieces pieces =
			record_pieces(&record.header, record.encoded, op_refers(db, op));
		uint32_t start = 0;
		int status = write_piece(db, target, pieces.front, pieces.front_length, &start);

		if (status == RPKV_OK && pieces.middle != NULL)
			status = write_piece(db, target, pieces.middle, pieces.middle_length,
			                     &start);
		if (status == RPKV_OK && pieces.middle != NULL)
			status = write_piece(db, target, pieces_last_word(&pieces), LAST_WORD_BYTES,
			                     &start);
		if (status != RPKV_OK)
			return status;
		writing->request_offset = record.end;
		writing->record_bytes = 0;
	}
	*writing = (struct write_progress){0};
	return RPKV_OK;
}
