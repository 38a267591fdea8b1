/* Large values, straight from and into this program's memory: buffers ADDRESS [AUTH_FILE] */
#include <rpkv.h>
#include <stdio.h>
#include <string.h>

enum {
	FRAMES = 8,
	FRAME_BYTES = 128 * 1024,
};

static unsigned char frames[FRAMES][FRAME_BYTES];

static void keep_first_failure(void *context, const rpkv_result *result)
{
	int *status = context;

	if (*status == RPKV_OK)
		*status = result->status;
}

/* The keys are copied. A frame is not, and must stay as it is until its callback has run. */
static int store_frames(rpkv *db)
{
	int outcome = RPKV_OK;
	int status = RPKV_OK;

	for (int i = 0; i < FRAMES && status == RPKV_OK; i++) {
		char key[16];

		memset(frames[i], 'a' + i, FRAME_BYTES);
		snprintf(key, sizeof(key), "frame/%d", i);
		status = rpkv_submit_append_from(db, key, strlen(key), frames[i], FRAME_BYTES,
		                                 keep_first_failure, &outcome);
	}
	while (rpkv_pending(db) > 0)
		rpkv_poll(db, -1);
	return status != RPKV_OK ? status : outcome;
}

int main(int argc, char **argv)
{
	rpkv_options options = RPKV_OPTIONS_INIT;
	rpkv *db = NULL;
	size_t length = 0;

	if (argc < 2) {
		fprintf(stderr, "usage: buffers ADDRESS [AUTH_FILE]\n");
		return 2;
	}
	options.create = true;
	options.auth_file = argv[2];

	int status = rpkv_open(argv[1], &options, &db);

	/* Without this, all still works. A NIC then needs one more copy of each value. */
	if (status == RPKV_OK && rpkv_register(db, frames, sizeof(frames)) != RPKV_OK)
		fprintf(stderr, "%s\n", rpkv_errmsg());
	if (status == RPKV_OK)
		status = store_frames(db);
	if (status == RPKV_OK)
		status = rpkv_get_into(db, "frame/7", 7, frames[0], FRAME_BYTES, &length);
	if (status == RPKV_OK)
		printf("frame/7 has %zu bytes of '%c'\n", length, frames[0][length - 1]);
	else
		fprintf(stderr, "%s\n", rpkv_errmsg());
	rpkv_close(db);
	return status != RPKV_OK;
}
