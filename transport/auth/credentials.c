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

int certificate_paths_keep(const struct certificate_files *files, struct certificate_paths *kept)
{
	return path_keep(files->authority, &kept->authority) == RPKV_OK &&
	                       path_keep(files->certificate, &kept->certificate) == RPKV_OK
	               ? path_keep(files->key, &kept->key)
	               : RPKV_IO;
}

int certificate_paths_load(const struct certificate_paths *paths, enum tls_side side,
                           struct ssl_ctx_st **context)
{
	const struct certificate_files files = {paths->authority, paths->certificate, paths->key};

	return certificates_load(&files, side, context);
}

void certificate_paths_free(struct certificate_paths *paths)
{
	free(paths->authority);
	free(paths->certificate);
	free(paths->key);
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
	const struct certificate_paths *files = &credentials->tls_files;

	return age_of((char *const[]){files->authority, files->certificate, files->key}, 3);
}

int credentials_open(struct credentials *credentials, const char *auth_file,
                     const struct certificate_files *files, enum tls_side side)
{
	*credentials = (struct credentials){.side = side};

	int status = path_keep(auth_file, &credentials->auth_file);

	if (status == RPKV_OK && files != NULL)
		status = certificate_paths_keep(files, &credentials->tls_files);
	/* First, so that a change while they are read is seen later. */
	credentials->secret_age = age_of(&credentials->auth_file, 1);
	credentials->certificates_age = age_of_certificates(credentials);
	if (status == RPKV_OK)
		status = secret_load(auth_file, &credentials->secret);
	return status == RPKV_OK && files != NULL
	               ? certificates_load(files, side, &credentials->secret.certificates)
	               : status;
}

static void refresh_secret(struct credentials *credentials)
{
	const uint64_t age = age_of(&credentials->auth_file, 1);
	struct secret fresh;

	if (age == 0 || age == credentials->secret_age ||
	    secret_load(credentials->auth_file, &fresh) != RPKV_OK)
		return;
	fresh.certificates = credentials->secret.certificates;
	credentials->secret = fresh;
	credentials->secret_age = age;
	secret_wipe(&fresh);
}

static void refresh_certificates(struct credentials *credentials)
{
	const struct certificate_paths *files = &credentials->tls_files;
	const uint64_t age = age_of_certificates(credentials);
	struct ssl_ctx_st *fresh = NULL;

	if (age == 0 || age == credentials->certificates_age)
		return;
	credentials->certificates_age = age;
	if (certificate_paths_load(files, credentials->side, &fresh) != RPKV_OK)
		return;
	if (files->certificate != NULL &&
	    certificates_check_dates(fresh, files->certificate) != RPKV_OK) {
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
	free(credentials->auth_file);
	certificate_paths_free(&credentials->tls_files);
}
