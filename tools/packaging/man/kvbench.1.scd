kvbench(1) "rpkv @VERSION@" "rpkv manual"

# NAME

kvbench - measure an rpkv store or one of its transports

# SYNOPSIS

*kvbench* load|run *--store* _ADDRESS_ [_OPTIONS_]

*kvbench* wire *--listen* _ADDRESS_ [_OPTIONS_]

*kvbench* wire *--connect* _ADDRESS_ *--op* _LIST_ [_OPTIONS_]

# COMMANDS

*load*
	Insert the records of a YCSB core workload. A missing file pool is created,
	with a notice.

*run*
	Operate on those records, and print YCSB's report.

*wire*
	Measure a transport and its flushes on scratch memory, with no store above
	them. Latency is the whole round trip.

# OPTIONS OF ALL COMMANDS

*-threads*, *--threads* _N_
	Client threads, each with a connection; for wire, a list. 1 by default.

*--depth* _N_
	Operations in flight on a connection; for wire, a list. 1 by default.

*--size* _SIZE_
	Of a pool that load creates, or of wire's scratch memory.

*--wait* busy|sleep|adaptive
	How a thread waits. The default, adaptive, spins briefly and then sleeps.

*--timeout* _TIME_
	For each answer. 10s by default.

*--auth-file* _FILE_
	Holds the shared secret.

*--no-auth*
	Use no secret. A wire listener then admits everyone, even beyond loopback.

*--json*
	Report as JSON.

*-h*, *--help*, *--version*
	Print and exit.

# OPTIONS OF LOAD AND RUN

*--store* _ADDRESS_
	As for *kvcli*(1). By default $RPKV_STORE, else rpkv.pool.

*--tls-ca* _FILE_
	For tls://, trust this authority, and not the system's.

*--tls-cert* _FILE_, *--tls-key* _FILE_
	A certificate to show a server that requires one, and its key.

*--workload* a|b|c|d|e|f
	One of YCSB's standard workloads.

*-P* _FILE_
	A YCSB workload file. Later ones win.

*-p* _NAME_=_VALUE_
	A property, such as recordcount. It beats every file.

*-target*, *--target* _N_
	Operations a second, of all threads.

*-s*, *--status*
	Print progress on standard error.

*-l*, *--label* _TEXT_
	Begins each line of progress.

*--warm*
	Each thread first reads every record, untimed.

*--warmup* _TIME_
	A run first operates for this long, and counts none of it.

*--verify*
	Find stale, lost and torn data. The load needs it too.

*--seed* _N_
	Repeat each thread's operations and values. By default they are random.

*--ordered*
	Have the store keep its keys in order, even without scans.

*--sample* _N_
	Time only one operation in _N_.

*--connections* _N_
	For each thread. 1 by default.

*--method* auto|apm|gpspm
	Who flushes a write: the client (apm) or the server (gpspm).

*--reads* auto|one-sided|served
	Who does a get's work.

*--append*
	Write by rpkv_append, and sync at the end.

*--own-buffers*
	Put from, and get into, buffers that are registered with the store.

*--background-thread*
	Give an embedded store a thread that cleans, sweeps and grows its table.

# OPTIONS OF WIRE

A _LIST_ has commas, and each combination of the lists is a row of the report.

*--listen* _ADDRESS_
	Serve scratch memory.

*--scratch* dram|huge|_PATH_
	Ordinary memory, huge pages, a free DAX device or a new path.

*--direct-write-to-pmem*
	As for *kvserver*(1).

*--connect* _ADDRESS_
	Measure that listener.

*--op* _LIST_
	Of write, read, send, apm and gpspm.

*--sizes* _LIST_
	Bytes in an operation. 256,4K,64K by default.

*--pattern* seq|rand
	The order of offsets.

*--read-percent* _N_
	One-sided reads among the writes.

*--flush-every* _N_
	Sequential writes that share one flush.

*--span* _SIZE_
	The bytes that a connection covers. 1M by default.

*--time* _TIME_, *--warmup* _TIME_
	For each row. 1s and 200ms by default.

*--csv*
	Report as CSV.

# EXIT STATUS

0 if every operation succeeded; 2 for wrong usage; 3 for any other failure.

# EXAMPLES

```
kvbench load --store bench.pool --workload a
kvbench run --store bench.pool --workload a -threads 2
```

# SEE ALSO

*kvcli*(1), *kvserver*(1), and docs/kvbench.md and docs/wire.md in

```
@DOCDIR@
```
