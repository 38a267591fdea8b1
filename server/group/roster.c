#include "server/group/roster.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "kv/base/error.h"
#include "kv/base/parse.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"
#define HEADING "rpkv group 1"

_Static_assert(RPKV_MAX_MEMBERS * sizeof(struct roster_entry) + 512 <=
                       sizeof(((rpkv_group_value *)NULL)->text),
               "any roster fits");

static bool is_name(const char *name)
{
	const size_t length = strspn(name, NAME_CHARACTERS);

	return length > 0 && length < RPKV_MAX_NAME && name[length] == '\0';
}

int roster_check_name(const char *name, const char *what)
{
	if (name != NULL && is_name(name))
		return RPKV_OK;
	return fail(RPKV_INVALID,
	            "%s needs a name of 1 to %d letters, digits, dots, dashes or underscores", what,
	            RPKV_MAX_NAME - 1);
}

void roster_encode(const struct roster *roster, rpkv_group_value *value)
{
	char *at = value->text;
	const char *end = at + sizeof(value->text);

	value->revision = roster->revision;
	at += snprintf(
		at, (size_t)(end - at),
		HEADING "\npool %016" PRIx64 "%016" PRIx64 "\nepoch %" PRIu64 "\nprimary %s\n",
		__builtin_bswap64(load_u64(roster->pool_id)),
		__builtin_bswap64(load_u64(roster->pool_id + 8)), roster->epoch, roster->primary);
	for (const struct roster_entry *entry = roster->entries;
	     entry < roster->entries + roster->count; entry++)
		at += snprintf(at, (size_t)(end - at), "member %s %016" PRIx64 " %s\n", entry->name,
		               entry->listed, entry->address);
}

/* The rest of the next line if that begins with `word`, which is then passed; else NULL. */
static char *take_line(char **text, const char *word)
{
	return *text != NULL && strncmp(*text, word, strlen(word)) == 0
	               ? strsep(text, "\n") + strlen(word)
	               : NULL;
}

static uint64_t hex_word(const char *text)
{
	char digits[17];

	snprintf(digits, sizeof(digits), "%s", text);
	return strtoull(digits, NULL, 16);
}

static bool read_entry(char *line, struct roster *roster)
{
	const char *name = strsep(&line, " ");
	const char *listed = strsep(&line, " ");
	struct roster_entry *entry =
		is_name(name) && line != NULL ? roster_enter(roster, name) : NULL;

	if (entry == NULL)
		return false;
	entry->listed = hex_word(listed);
	snprintf(entry->address, sizeof(entry->address), "%s", line);
	return true;
}

static bool read_roster(char *text, struct roster *roster)
{
	const char *heading = take_line(&text, HEADING);
	const char *pool = take_line(&text, "pool ");
	const char *epoch = take_line(&text, "epoch ");
	const char *primary = take_line(&text, "primary ");

	if (heading == NULL || pool == NULL || strlen(pool) != 32 || epoch == NULL ||
	    parse_count(epoch, &roster->epoch) != RPKV_OK || primary == NULL || !is_name(primary))
		return false;

	const uint64_t id[] = {__builtin_bswap64(hex_word(pool)),
	                       __builtin_bswap64(hex_word(pool + 16))};

	memcpy(roster->pool_id, id, sizeof(id));
	snprintf(roster->primary, sizeof(roster->primary), "%s", primary);
	for (char *line; (line = take_line(&text, "member ")) != NULL;)
		if (!read_entry(line, roster))
			return false;
	return true;
}

int roster_decode(const rpkv_group_value *value, struct roster *roster)
{
	rpkv_group_value copy = *value;
	rpkv_group_value again;

	END_TEXT(copy.text);
	*roster = (struct roster){.revision = value->revision};
	if (value->revision == 0)
		return RPKV_OK;
	/* Whatever the reading has passed over or cut short shows in writing it again. */
	if (read_roster(copy.text, roster)) {
		roster_encode(roster, &again);
		if (strncmp(again.text, value->text, sizeof(again.text)) == 0)
			return RPKV_OK;
	}
	return fail(RPKV_CORRUPT, "the group's value is not one that this release of rpkv wrote; "
	                          "choose another --group, or upgrade");
}

size_t roster_find(const struct roster *roster, const char *name)
{
	size_t index = 0;

	while (index < roster->count && strcmp(roster->entries[index].name, name) != 0)
		index++;
	return index;
}

struct roster_entry *roster_enter(struct roster *roster, const char *name)
{
	const size_t index = roster_find(roster, name);

	if (index == RPKV_MAX_MEMBERS)
		return NULL;
	if (index == roster->count) {
		roster->entries[roster->count++] = (struct roster_entry){0};
		snprintf(roster->entries[index].name, RPKV_MAX_NAME, "%s", name);
	}
	return &roster->entries[index];
}

void roster_remove(struct roster *roster, const char *name)
{
	const size_t index = roster_find(roster, name);

	if (index < roster->count)
		memmove(&roster->entries[index], &roster->entries[index + 1],
		        (--roster->count - index) * sizeof(*roster->entries));
}

uint64_t roster_listed(const struct roster *roster, const char *name)
{
	const size_t index = roster_find(roster, name);

	return index < roster->count ? roster->entries[index].listed : 0;
}
