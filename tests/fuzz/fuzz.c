/*
 * libFuzzer's entry points. With FUZZ_SEEDS=FOLDER, a target only writes its seeds there and
 * prints its usual number of runs.
 */
#include "tests/fuzz/fuzz.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

static const char *seed_folder;

void seed_bytes(const void *bytes, size_t length)
{
	static unsigned count;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/seed-%u", seed_folder, count++);

	FILE *file = fopen(path, "wb");

	require(file != NULL);
	require(fwrite(bytes, 1, length, file) == length);
	require(fclose(file) == 0);
}

void seed_text(const char *text)
{
	seed_bytes(text, strlen(text));
}

size_t input_take(struct input *input, void *target, size_t length)
{
	const size_t taken = min_u64(length, input->length);

	copy_bytes(target, input->bytes, taken);
	memset((uint8_t *)target + taken, 0, length - taken);
	input->bytes += taken;
	input->length -= taken;
	return taken;
}

char *input_text(struct input input)
{
	char *text = malloc(input.length + 1);

	require(text != NULL);
	input_take(&input, text, input.length + 1);
	return text;
}

void touch(const void *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++)
		(void)((const volatile uint8_t *)bytes)[i];
}

void broken(const char *condition, const char *file, int line)
{
	fprintf(stderr, "%s:%d: not true: %s\nThe last error: %s\n", file, line, condition,
	        rpkv_errmsg());
	abort();
}

int LLVMFuzzerInitialize(const int *argc, char **const *argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

int LLVMFuzzerInitialize(const int *argc, char **const *argv)
{
	(void)argc;
	(void)argv;
	seed_folder = getenv("FUZZ_SEEDS");
	if (seed_folder == NULL)
		return 0;
	fuzz_make_seeds();
	printf("%u\n", fuzz_usual_runs);
	exit(EXIT_SUCCESS);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
	clock_rewind();
	fuzz_one((struct input){bytes, length});
	return 0;
}
