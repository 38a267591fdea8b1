kvserver(1) "rpkv @VERSION@" "rpkv manual"

# NAME

kvserver - serve an rpkv pool

# SYNOPSIS

*kvserver* *--pool* _PATH_ [*--size* _SIZE_] [*--listen* _ADDRESS_]... [_OPTIONS_]

# DESCRIPTION

Recovers the pool, prints "ready _ADDRESS_" on standard output for each listener,
and serves until SIGTERM or SIGINT. A write is acknowledged only when it is
durable. Log lines go to standard error.

SIGHUP rereads the secrets and certificates; if any is bad, all the old stay.

Only tls:// and rediss:// are encrypted; one-sided traffic never is. A listener
beyond loopback needs *--auth-file* or *--no-auth*, or else TLS with *--tls-ca*.

# OPTIONS

*--pool* _PATH_
	A pool file, or a DAX device that *kvcli create* has formatted.

*--size* _SIZE_
	Create a missing file pool of this size. If one of another size exists,
	say so and serve that.

*--listen* _ADDRESS_
	shm://_PATH_, or _HOST_[:_PORT_] after tcp://, tls://, rdma://, ofi://, redis://
	or rediss://. It may repeat. By default tcp://127.0.0.1:7204. The default port
	is 7204 for tcp:// and rdma://, 7205 for ofi://, 7206 for tls://, and 6379 for
	redis:// and rediss://.

*--direct-write-to-pmem*
	Your word that the NIC's writes reach the medium; on Intel, that DDIO is off.
	APM over a NIC needs it. If it is untrue, loss of power loses acknowledged
	writes.

*--threads* _N_
	Serving threads. 1 by default.

*--wait* busy|sleep|adaptive
	How an idle thread waits. The default, adaptive, spins briefly and then sleeps.

*--max-connections* _N_
	Refuse clients beyond this many. 4096 by default.

*--max-memory* _SIZE_
	The budget for all connections' requests and replies; 512M by default. Near
	it, the clients that hold most wait or are dropped.

*--ordered*
	Sort the keys at the start, not at the first range.

*--socket-mode* _MODE_
	Of shm:// sockets, in octal; 600 by default. Whoever may write one may use
	the whole pool.

*--auth-file* _FILE_
	Admit only clients that know this file's secret. It may repeat, for rotation.

*--read-auth-file* _FILE_
	A secret that may only read, beside *--auth-file*; on redis:// its user is
	reader. It may repeat.

*--tls-cert* _FILE_, *--tls-key* _FILE_
	The certificate for tls:// and rediss://, and its key, in PEM.

*--tls-ca* _FILE_
	Each client of tls:// and rediss:// must show a certificate of this authority.

*--no-auth*
	Admit everyone, even beyond loopback.

*--metrics* _HOST_:_PORT_
	Serve Prometheus metrics at /metrics, to anyone who can reach that address.

*--group* _NAME_, *--member* _NAME_
	Be this member of a group of two or three servers, which replicate each write
	and fail over. docs/groups.md explains them.

*--bootstrap*
	Found the group with this pool's data. Ignored once the group exists.

*--advertise* _ADDRESS_
	Where members and clients reach this one. By default the first listener.

*--min-copies* _N_
	Refuse writes with fewer members in sync. 2 by default.

*--failover-after* _TIME_
	The silence after which a member is given up. 1s by default.

*--etcd* _URL_[,_URL_]
	The client addresses of the group's etcd, such as http://127.0.0.1:2379.

*--etcd-ca* _FILE_, *--etcd-cert* _FILE_, *--etcd-key* _FILE_
	For an https:// etcd: the authority to trust, and the certificate to show.

*--etcd-user-file* _FILE_
	Holds USER:PASSWORD, for which etcd gives a token.

*-h*, *--help*, *--version*
	Print and exit.

# THE SERVICE

*systemctl enable --now rpkv* runs kvserver as the user rpkv, with the pool and
options of

```
@SYSCONFDIR@/default/rpkv
```

As installed, it creates /var/lib/rpkv/data.pool of 256M, opens no port, and
serves the group rpkv at shm:///run/rpkv/rpkv.sock.

Keep secrets and keys where the user rpkv can read them, outside /home, /root and
/tmp. *systemctl reload rpkv* rereads them, and the journal says whether they were
good. Changed options need a restart. These serve TLS, with a secret for readers:

```
--listen tls://192.0.2.1 --auth-file /etc/rpkv/secret
--read-auth-file /etc/rpkv/reader
--tls-cert /etc/rpkv/server.pem --tls-key /etc/rpkv/server.key
```

A member of a group also needs *--advertise*, since its first listener is the local
socket:

```
--group orders --member a --advertise tls://192.0.2.1
--etcd http://192.0.2.1:2379,http://192.0.2.2:2379
```

The sandbox allows RDMA and DAX devices; docs/operation.md has the udev rules that
give a DAX device to the user. For a pool in a folder other than
/var/lib/rpkv or /dev/shm, give that folder to the user rpkv, and add this with
*systemctl edit rpkv*:

```
[Unit]
RequiresMountsFor=/mnt/pmem/rpkv
[Service]
ReadWritePaths=/mnt/pmem/rpkv
```

# EXIT STATUS

0 if stopped cleanly; 2 for wrong usage; 3 for any other failure.

# SEE ALSO

*kvcli*(1), *kvbench*(1), *rpkv*(3), and docs/kvserver.md and docs/install.md in

```
@DOCDIR@
```
