#include "transport/auth/credentials.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kv/base/error.h"

int path_keep(const char *path, char **kept)
{
	*kept = NULL;
	if (path == NULL)
		return RPKV_OK;

	char *folder = path[0] != '/' ? getcwd(NULL, 0) : NULL;
	const int length = asprintf(kept, "%s%s%s", folder != NULL ? folder : "",
	                            folder != NULL ? "/" : "", path);

	free(folder);
	if (length >= 0)
		return RPKV_OK;
	*kept = NULL;
	return fail_memory();
}

/* It differs once any of them is rewritten or replaced. 0 if one cannot be read again. */
static uint64_t age_of(char *const *paths, size_t count)
{
	uint64_t age = 1;
	struct stat file;

	for (size_t i = 0; i < count; i++) {
		if (paths[i] == NULL)
			continue;
		if (stat(paths[i], &file) != 0 || !S_ISREG(file.st_mode))
			return 0;
		age = (age * 31 + file.st_ino) * 31 + (uint64_t)file.st_size;
		age = (age * 31 + (uint64_t)file.st_ctim.tv_sec) * 1000000007 +
		      (uint64_t)file.st_ctim.tv_nsec;
	}
	return age | 1;
}

static uint64_t age_of_certificates(const struct credentials *credentials)
{
	return age_of(credentials->paths + FILE_OF_AUTHORITY, CREDENTIAL_FILES - FILE_OF_AUTHORITY);
}

int credentials_open(struct credentials *credentials, const char *auth_file,
                     const struct certificate_files *files, enum tls_side side)
{
	const struct certificate_files given =
		files != NULL ? *files : (struct certificate_files){0};
	const char *const paths[] = {auth_file, given.authority, given.certificate, given.key};
	int status = RPKV_OK;

	*credentials = (struct credentials){.side = side};
	for (size_t i = 0; i < CREDENTIAL_FILES && status == RPKV_OK; i++)
		status = path_keep(paths[i], &credentials->paths[i]);
	/* First, so that a change while they are read is seen later. */
	credentials->secret_age = age_of(credentials->paths, 1);
	credentials->certificates_age = age_of_certificates(credentials);
	if (status == RPKV_OK)
		status = secret_load(auth_file, &credentials->secret);
	return status == RPKV_OK && files != NULL
	               ? certificates_load(files, side, &credentials->secret.certificates)
	               : status;
}

static void refresh_secret(struct credentials *credentials)
{
	const uint64_t age = age_of(credentials->paths, 1);
	struct secret fresh;

	if (age == 0 || age == credentials->secret_age ||
	    secret_load(credentials->paths[FILE_OF_SECRET], &fresh) != RPKV_OK)
		return;
	fresh.certificates = credentials->secret.certificates;
	credentials->secret = fresh;
	credentials->secret_age = age;
	secret_wipe(&fresh);
}

static void refresh_certificates(struct credentials *credentials)
{
	char *const *paths = credentials->paths;
	const struct certificate_files files = {paths[FILE_OF_AUTHORITY],
	                                        paths[FILE_OF_CERTIFICATE], paths[FILE_OF_KEY]};
	const uint64_t age = age_of_certificates(credentials);
	struct ssl_ctx_st *fresh = NULL;

	if (age == 0 || age == credentials->certificates_age)
		return;
	credentials->certificates_age = age;
	if (certificates_load(&files, credentials->side, &fresh) != RPKV_OK)
		return;
	if (files.certificate != NULL &&
	    certificates_check_dates(fresh, files.certificate) != RPKV_OK) {
		certificates_free(fresh);
		return;
	}
	certificates_free(credentials->secret.certificates);
	credentials->secret.certificates = fresh;
}

const struct secret *credentials_refresh(struct credentials *credentials)
{
	refresh_secret(credentials);
	if (credentials->secret.certificates != NULL)
		refresh_certificates(credentials);
	return &credentials->secret;
}

void credentials_close(struct credentials *credentials)
{
	certificates_free(credentials->secret.certificates);
	secret_wipe(&credentials->secret);
	for (size_t i = 0; i < CREDENTIAL_FILES; i++)
		free(credentials->paths[i]);
}
