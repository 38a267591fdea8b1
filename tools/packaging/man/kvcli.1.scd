kvcli(1) "rpkv @VERSION@" "rpkv manual"

# NAME

kvcli - read and write an rpkv store

# SYNOPSIS

*kvcli* [_OPTIONS_] _COMMAND_ [_ARGUMENTS_]

# DESCRIPTION

A store is a pool on this machine, named by its path, or a *kvserver*(1) at
shm://_PATH_, or at _HOST_[:_PORT_] after tcp://, tls://, rdma:// or ofi://. A pool takes
one writing process at a time: a second *kvcli* waits its turn, and a pool that a server
holds is refused with the server's address. For a group, give its members'
addresses with commas between.

Keys are up to 4,096 bytes. Sizes are written as 4096, 64M or 1.5g, in powers of
1,024; times as 30, 30s, 500ms or 2h. Options may also follow the command, and
\-- ends them.

# COMMANDS

*create*
	Make a pool in a new file or on an unused DAX device. It never overwrites.

*put* _KEY_ [_VALUE_]
	Set a key, durably. Without _VALUE_, read standard input. A missing file pool
	is created, with a notice.

*get* _KEY_
	Print the exact bytes. A newline is added only on a terminal.

*del* [_KEY_]
	Delete a key. With --prefix, --from, --to or --all, delete a range instead,
	lowest key first, and print how many.

*scan* [_PREFIX_]
	Print records as JSON Lines, in the byte order of their keys.

*follow* [_PREFIX_]
	Print each change as a JSON line with its position, and wait for more. The
	store must keep history. The status is 3 if changes are no longer kept.

*keys* [_PREFIX_]
	List keys, one a line, in no order, with control bytes escaped. For
	another program, use -0.

*dump*
	Print the store as of one instant, as JSON Lines. A dump that fails ends with
	a line that gives the reason, and that load refuses.

*load* [_FILE_]
	Put the records of a dump or of follow, or of LMDB's *mdb_dump*(1). It is not atomic. A
	missing file pool is created, with a notice. It warns of records that have
	already expired, and of LMDB's directory of named databases.

*load* redis://[[_USER_:]_PASSWORD_@]_HOST_[:_PORT_][/_DATABASE_]
	Copy a live Redis's strings with their expiries, without changing it. It is no
	snapshot. Keys of other types are counted and left, and the first of each type
	are named; the status stays 0. A string that cannot be copied, such as one past
	the store's limits, makes it 3. The user and password are percent-decoded.
	It reads without TLS.

*copy* _DEST_
	Write the store, as of one instant, into a new local pool that opens only
	when it is complete. Use it to back up or shrink a pool.

*grow* _SIZE_
	Grow the pool to this size in place, also while it is served.

*history* _SIZE_
	Keep about so much of the latest changes for follow. 0 turns that off.

*upgrade*
	Bring a pool of release 1.0 to format 2, in place. grow and history do so too.
	Release 1.0 then no longer opens it; see docs/upgrading.md.

*check*
	Verify every record, and name what is damaged.

*stats*
	Describe the store: its keys, its space, its medium and what it survives.

*group* [promote|remove _NAME_]
	Describe a group's members. Or make one the primary, or forget one.

*clients* [kill _ID_]
	List a server's connections, with their peers and what they have done; or end
	one.

*doctor*
	Say what this machine offers and lacks, with each remedy. It changes nothing.

# OPTIONS

*-s*, *--store* _ADDRESS_
	The store. By default $RPKV_STORE, else rpkv.pool in the current folder.

*--method* auto|apm|gpspm
	Who flushes a write: the client (apm) or the server (gpspm). apm fails rather
	than fall back.

*--reads* auto|one-sided|served
	Who does a get's work. auto is one-sided over shm://.

*--writer* _NAME_
	Take a writer's name. Its earlier holder can write no more.

*--timeout* _TIME_
	How long to wait for the store, for each call, and for each reply of a Redis.
	10s by default.

*--auth-file* _FILE_
	Holds the server's secret.

*--tls-ca* _FILE_
	For tls://, trust this authority, and not the system's.

*--tls-cert* _FILE_, *--tls-key* _FILE_
	A certificate to show a server that requires one, and its key.

*--size* _SIZE_
	For create and copy: the pool's size, from 64M. By default 256M, or the
	source's.

*--max-value* _SIZE_
	For create and copy: the largest value, up to 64M. By default 1M, or the
	source's.

*--append*
	For put: write by rpkv_append. It still replaces the value.

*--ttl* _TIME_
	For put: the key is gone after this time.

*--if-absent*
	For put: only if the key does not exist.

*--if-version* _N_
	For put and del: only if the key has this version.

*--json*
	For get, stats and group: print one JSON object. For clients: one a line.

*--format* jsonl|mdb
	For dump and load: JSON Lines, or LMDB's format.

*--salvage*
	For copy: rescue what is intact in a damaged pool, without changing it.

*-0*, *--null*
	For keys: print each key's exact bytes, and then a zero byte. A key that holds
	a zero byte is named on standard error and left out, and the status is 3.

*--prefix* _PREFIX_
	For del: the keys that begin so.

*--from* _START_
	For scan and del: the lowest key. For follow: the position to begin after; by
	default, now.

*--to* _KEY_
	For scan and del: only the keys below this one.

*--all*
	For del: every key is meant.

*--force*
	For group promote: refound the group from that member. What it lacks is lost.

*--reverse*
	For scan: from the highest key down.

*--limit* _N_
	For scan: only the first _N_.

*--until* _POSITION_|now
	For follow: stop there.

*--snapshot*
	For follow: begin with the store's contents.

*--positions*
	For follow: also print lines with a position alone, to resume from.

*--read-only*
	Refuse writes. A pool is opened without changing a byte of it, and is shared
	with other readers. Reading commands do so by themselves where they may not
	write; check, dump, copy and follow also for a pool that was closed cleanly.

*-h*, *--help*, *--version*
	Print and exit.

# ENVIRONMENT

RPKV_STORE names the store where *--store* does not.

REDISCLI_AUTH holds the password for a redis:// URL that has none.

# EXIT STATUS

0 when done; 1 if the key was not found or the condition was not met; 2 for
wrong usage; 3 for any other failure; 4 if the write may or may not have
happened.

# EXAMPLES

```
kvcli put greeting hello && kvcli get greeting
kvcli keys session/ -0 | xargs -0 -r -n 1 kvcli del --
kvcli -s data.pool load redis://127.0.0.1:6379
sudo kvcli -s shm:///run/rpkv/rpkv.sock copy backup.pool
```

# SEE ALSO

*kvserver*(1), *kvbench*(1), *rpkv*(3), and docs/kvcli.md in

```
@DOCDIR@
```
