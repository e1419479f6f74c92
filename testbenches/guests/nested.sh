#!/bin/sh
# Both hosts have Soft-RoCE. On host0, the simulator boots a guest of its own with the verbs backend and the host
# interface in $INTERFACE, and TCP by $TCP_BY, which is "tap" or "user". That guest's peer is host1.
# shellcheck source=testbenches/guests/checks.sh
. "$(dirname "$0")/checks.sh"

# The inner guest's TCP goes to addresses that its RDMA does not use, by either way that the manual shows.
ip address add 192.168.8.1/24 dev eth0
rnicsim-on 1 ip address add 192.168.8.2/24 dev eth0
rnicsim-on 1 busybox nc -ll -p 5000 -e /bin/sh &
if [ "$TCP_BY" = tap ]; then
    modprobe tun
    ip tuntap add tap0 mode tap
    ip address add 192.168.76.2/24 dev tap0
    ip link set tap0 mtu 4200 up
    echo 1 >/proc/sys/net/ipv4/ip_forward
    rnicsim-on 1 ip route add 192.168.76.0/24 via 192.168.8.1
    set -- --peer tap:tap0
else
    set -- --qemu=-netdev --qemu=user,id=tcp,net=192.168.76.0/24,hostfwd=tcp::18515-:18515 \
        --qemu=-device --qemu=virtio-net-pci,netdev=tcp,romfile=,addr=10.0
fi

modprobe -r rdma_ucm rdma_cm ib_cm
modprobe ib_umad
ip -oneline address show eth0 >/run/addresses
rnicsim vm --accel tcg --interface "$INTERFACE" --backend verbs --netdev eth0 --trust-peers --fatal all --stats "$@" \
    -- sh "$(dirname "$0")/nested_guest.sh" "$TCP_BY" >/run/inner.out 2>/run/inner.err
status=$?
grep -E '^(passed|FAILED|       ) ' /run/inner.out

ends_well() { cat /run/inner.err && [ $status = 0 ] && [ ! -s /run/inner.err ]; }
counted() { for name; do grep -E "verbs +$name +[1-9]" /run/inner.out || return; done; }
addresses_are_as_before() { ip -oneline address show eth0 | diff /run/addresses -; }

check "$INTERFACE, nested: the run ends without a warning" ends_well
check "$INTERFACE, nested: the statistics count what crossed" \
    counted requests completions bytes_sent bytes_received datagrams_sent datagrams_received
check "$INTERFACE, nested: the guest's addresses have left the real interface" addresses_are_as_before
