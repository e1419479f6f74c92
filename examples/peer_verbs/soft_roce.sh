#!/bin/sh
# Usage: rnicsim vm --guests 0 --soft-roce 1 -- sh soft_roce.sh [OFFER_WORDS [PCAP]]
# Runs the conformance suite against Linux's Soft-RoCE, across a veth pair. verbs-conformance must be on the PATH.
# It takes eth0's address away, so it is for a guest.
set -eu

ip address flush dev eth0
echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6
modprobe veth
ip link add near address 02:00:0a:00:00:01 mtu 4200 type veth peer name far mtu 4200
ip address add 10.0.0.1/24 dev near
ip link set near up
ip link set far up
ip neighbour add 10.0.0.2 lladdr 02:00:0a:00:00:02 dev near
rdma link add rxe_near type rxe netdev near
until gid=$(grep -ls ffff:0a00:0001 /sys/class/infiniband/rxe_near/ports/1/gids/?); do sleep 0.1; done

exec verbs-conformance rxe_near "${gid##*/}" far "" \
    "responder=all requester=all qps=2 max_reads=2 patience=50ms ${1-}" ${2+"$2"}
