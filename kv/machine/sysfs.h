/* Reading what the kernel says of a device. */
#ifndef KV_MACHINE_SYSFS_H
#define KV_MACHINE_SYSFS_H

#define SYSFS_TEXT_BYTES 128

/* An attribute, without its final line end; empty if it cannot be read. Returns `text`. */
char *sysfs_read(const char *folder, const char *name, char text[SYSFS_TEXT_BYTES]);

/* The same, in a string that lives until the end of the enclosing block. */
#define sysfs_text(folder, name) sysfs_read(folder, name, (char[SYSFS_TEXT_BYTES]){0})

/*
 * The first line that begins with `prefix`, of any length and without its line end. Returns 0 or an
 * errno, which is ENOENT if there is no such line. The caller frees `line`; it is NULL on failure.
 */
int sysfs_find_line(const char *folder, const char *name, const char *prefix, char **line);

#endif
