# shellcheck shell=bash
# In the guest: a wire that can be cut. A server at `wired_host` has the RDMA device at one end of
# a veth pair, and its clients get the one at the other end.

wired_host=198.51.100.1
wired_client=198.51.100.2

# add_wire_end INTERFACE ADDRESS OTHER_ADDRESS
add_wire_end() {
	echo 1 >"/proc/sys/net/ipv4/conf/$1/accept_local"
	ip -batch - <<-END
		address add $2/32 dev $1
		link set $1 up
		route add $3 dev $1 src $2 table 100
		rule add pref 15 iif $1 to $2 lookup local
	END
	rdma link add "rxe_$1" type rxe netdev "$1"
}

# Soft-RoCE knows no network namespaces, so rules keep these addresses from the loopback path.
lay_wire() {
	ip -batch - <<-END
		link add server type veth peer name client
		rule add pref 20 lookup 100
		rule add pref 30 lookup local
		rule delete pref 0
	END
	add_wire_end server "$wired_host" "$wired_client"
	add_wire_end client "$wired_client" "$wired_host"
}

# The clients' end receives nothing more, and nobody is told.
cut_wire() {
	ip rule add pref 10 iif client blackhole
}
