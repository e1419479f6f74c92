#!/bin/sh
# Runs in the guest that nested.sh boots. The argument is its $TCP_BY.
# shellcheck source=testbenches/guests/checks.sh
. "$(dirname "$0")/checks.sh"

export RNICSIM_ADDR0=127.0.0.1 # for rnicsim-on
own=10.0.7.1
peer=10.0.0.2
ip address delete 10.0.0.1/16 dev eth0
ip address add $own/16 dev eth0
transports=rc,ud,rc-srq,ud-srq
[ ! -e /sys/class/infiniband/mlx5_0 ] || transports=uc,$transports
if [ "$1" = tap ]; then
    ip neighbour add $peer lladdr 02:00:00:00:00:01 dev eth0
    tcp_card=eth0 listens_at=192.168.76.15
else
    modprobe virtio_net
    tcp_card=eth1 listens_at=192.168.8.1
fi
ip address add 192.168.76.15/24 dev $tcp_card
ip link set $tcp_card up
ip route add 192.168.8.0/24 via 192.168.76.2
eventually 0 'grep -qs ffff:0a00:0701 /sys/class/infiniband/*/ports/1/gids/?'
gid=$(basename "$(grep -ls ffff:0a00:0701 /sys/class/infiniband/*/ports/1/gids/? | tail -n 1)")

# on_peer COMMAND
on_peer() {
    answer=$(echo "{ $*; } 2>&1 </dev/null; echo status \$?; exit" | busybox nc 192.168.8.2 5000)
    echo "$answer"
    [ "${answer##*status }" = 0 ]
}

operations=send,send-immediate,write,write-immediate,read,compare-swap,fetch-add,burst,solicited,multicast,srq-limit
verify="verbs-check --max-size 9000 --transports $transports --operations $operations"

verify_as_client() {
    on_peer "$verify --gid-index 1 --listen 18515" &
    server=$!
    # shellcheck disable=SC2086 # several words
    on_peer "until $listening; do sleep 0.1; done" &&
        says 'passed +ud-srq srq-limit' client $verify --gid-index "$gid" --connect 192.168.8.2 --port 18515
}

verify_as_server() {
    set -- verbs-check --max-size 70000 --transports rc --operations send,write,read,fetch-add --events
    serve 0 "$@" --gid-index "$gid" --listen 18515 && on_peer "$* --gid-index 1 --connect $listens_at --port 18515" &&
        wait "$server"
}

rping_as_client() {
    on_peer rping -s -V -C 10 &
    server=$!
    on_peer "until rdma resource show cm_id | grep LISTEN | grep -q rping; do sleep 0.1; done" &&
        says 'rdma-ping-9' client rping -c -a $peer -V -v -C 10
}

# The peer is rejected until this slow guest listens.
rping_as_server() {
    timeout 400 rping -s -V -C 10 &
    server=$!
    says 'rdma-ping-9' on_peer "timeout 400 sh -c 'until rping -c -a $own -V -v -C 10; do sleep 5; done'" &&
        wait "$server"
}

# The example's other guest is the peer.
nvme_on_peer() {
    mkdir -p /run/shim
    printf '#!/bin/sh\nshift\necho "$*; exit" | busybox nc 192.168.8.2 5000\n' >/run/shim/rnicsim-on
    chmod +x /run/shim/rnicsim-on
    PATH=/run/shim:$PATH RNICSIM_ADDR1=$peer nvme_works
}

# mlx5's driver offers the kernel no fast registration on this backend.
kernel_consumer() {
    if [ -e /sys/class/infiniband/mlx5_0 ]; then ! ibv_devinfo -v | grep MEM_MGT_EXTENSIONS; else nvme_on_peer; fi
}

check "nested: verbs-check as the client" verify_as_client
check "nested: verbs-check as the server, with interrupts" verify_as_server
check "nested: rping -V as the client" rping_as_client
check "nested: rping -V as the server" rping_as_server
check "nested: NVMe works where fast registration is offered" kernel_consumer
check "nested: the kernel's log is clean" log_is_clean 0
