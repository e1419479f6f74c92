#!/bin/sh
# host0 and host1 have mlx5 and two processors each.
# shellcheck source=testbenches/guests/checks.sh
. "$(dirname "$0")/checks.sh"

frames=$(dirname "$0")/netdev.py

both() { sh -ec "$1" && rnicsim-on 1 sh -ec "$1"; }
# counter NAME: of host0.
counter() { ethtool -S eth0 | awk -v name="$1:" '$1 == name { print $2 }'; }

# raises 'NAME...' COMMAND...: the command succeeds, and each of host0's counters rises. Its frames may arrive late.
raises() {
    names=$1
    shift
    ethtool -S eth0 >/run/before && "$@" && soon have_risen
}

have_risen() {
    ethtool -S eth0 >/run/after || return
    for one in $names; do
        awk -v name="$one:" '$1 == name { print; value[++n] = $2 } END { exit !(value[2] > value[1]) }' \
            /run/before /run/after || return
    done
}

# echoes ADDRESS: host1 returns 512 KiB over TCP. nc's own writes are too short to be sure of a large send.
echoes() {
    head --bytes 512K /dev/urandom >/run/sent
    serve 1 busybox nc -l -p 18515 -e cat &&
        client busybox nc "$1" 18515 -e /bin/sh -c 'dd if=/run/sent bs=64K status=none & head -c 512K >/run/echoed' &&
        cmp /run/sent /run/echoed
}

is_lost() { ! busybox ping -c 1 -W 2 "$1"; }

datagrams() {
    serve 1 /usr/bin/python3 -IBS "$frames" echo && client /usr/bin/python3 -IBS "$frames" datagrams "$@"
}

# add_vlan PROTOCOL NUMBER
add_vlan() {
    both "/sbin/modprobe 8021q; ip link add link eth0 name vlan$2 up type vlan protocol $1 id $2
        ip address add 10.$2.0.\$((RNICSIM_HOST + 1))/24 dev vlan$2"
}

tagged() { add_vlan 802.1q 5 && echoes 10.5.0.2; }

# A service tag is never stripped, and the driver then strips no other.
service_tagged() {
    add_vlan 802.1ad 6 && echoes 10.6.0.2 && pings 10.5.0.2 && both 'ip link delete vlan6; ip link delete vlan5'
}

# heard: says how many frames host0 receives of one to another address and one on another VLAN. Counting by their
# size leaves out the small frames that host1's kernel sends when it likes.
heard() {
    before=$(counter rx_bytes)
    rnicsim-on 1 sh -c 'busybox ping -c 1 -W 1 -s 3000 10.0.9.9 & busybox ping -c 1 -W 1 -s 3000 10.7.0.1; wait'
    echo "heard $((($(counter rx_bytes) - before) / 3000))"
}

# The driver changes its filters some time after `ip` has returned.
filters() {
    rnicsim-on 1 sh -ec 'echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6
        ip link add link eth0 name vlan7 up type vlan id 7; ip address add 10.7.0.2/24 dev vlan7
        ip neighbour add 10.7.0.1 lladdr 02:00:0a:00:00:01 dev vlan7
        ip neighbour add 10.0.9.9 lladdr 01:00:5e:09:09:09 dev eth0' &&
        says 'heard 0' heard && ip link set eth0 promisc on && soon says 'heard 2' heard &&
        ip link set eth0 promisc off && soon says 'heard 0' heard
}

smaller_mtu() {
    ip link set eth0 mtu 1500 && says 'active_mtu:.*1024' ibv_devinfo &&
        raises rx_oversize_pkts_phy exits 1 rnicsim-on 1 busybox ping -c 1 -W 2 -s 2000 10.0.0.1 && echoes 10.0.0.2 &&
        exits 2 ip link set eth0 mtu 4207 && both 'ip link set eth0 mtu 4206' && pings 10.0.0.2 -s 4178
}

down_and_up() {
    ip link set eth0 down && eventually 0 'grep -q DOWN /sys/class/infiniband/mlx5_0/ports/1/state' &&
        says 'Link detected: no' ethtool eth0 &&
        raises rx_discards_phy exits 1 rnicsim-on 1 busybox ping -c 1 -W 2 10.0.0.1 &&
        ip link set eth0 up && port_is_up 0 && pings 10.0.0.2
}

new_address() {
    ip link set eth0 address 02:11:22:33:44:55 && rnicsim-on 1 ip neighbour flush dev eth0 && port_is_up 0 &&
        pings 10.0.0.2 && rping_to 1
}

# Only the macvlan answers for its address, so RDMA must use its MAC address. The driver sets its filter a moment later.
on_macvlan() {
    # shellcheck disable=SC2016 # each guest expands it
    both '/sbin/modprobe macvlan; echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore
        ip link add over link eth0 type macvlan; ip address add "10.8.0.$((RNICSIM_HOST + 1))/24" dev over
        ip link set over up' && soon busybox ping -c 1 -W 2 10.8.0.2 && cm_serve 1 rping -s -V -C 10 &&
        says rdma-ping-9 client rping -c -a 10.8.0.2 -V -v -C 10 && both 'ip link delete over'
}

# Each change makes the driver close its queues and open new ones.
changes_under_load() {
    busybox ping -q -A -s 20000 10.0.0.2 &
    load=$!
    ethtool -G eth0 rx 64 tx 128 && ethtool -L eth0 combined 1 && ethtool -L eth0 combined 2 &&
        ethtool -G eth0 rx 1024 tx 1024
    status=$?
    kill $load
    [ $status = 0 ] && echoes 10.0.0.2
}

without_offloads() {
    ethtool -K eth0 tx off rx off tso off rxvlan off rxhash off && raises 'tx_csum_none rx_csum_none' echoes 10.0.0.2 &&
        ethtool -K eth0 tx on rx on tso on rxvlan on rxhash on
}

drop_rule() {
    ethtool -K eth0 ntuple on && ethtool -N eth0 flow-type ip4 src-ip 10.0.0.2 l4proto 1 action -1 loc 0 &&
        is_lost 10.0.0.2 && ethtool -N eth0 delete 0 && pings 10.0.0.2
}

describes() {
    says 'Speed: 100000Mb/s' ethtool eth0 && says 'RX:.*off' ethtool -a eth0 && says 'toeplitz' ethtool -x eth0 &&
        says 'tcp-segmentation-offload: on' ethtool -k eth0 && says 'Combined:.*2' ethtool -l eth0
}

counts_rdma() {
    writes=/sys/class/infiniband/mlx5_0/ports/1/hw_counters/rx_write_requests
    raises 'rx_vport_rdma_unicast_packets tx_vport_rdma_unicast_bytes' rping_to 1 && says '^10$' cat $writes
}

# The driver warns of what service tags and promiscuous mode do to stripping, on any adapter.
has_clean_logs() {
    log_is_clean 0 1 >/run/warnings || { [ -s /run/warnings ] && ! grep -v 'C-tag vlan stripping' /run/warnings; }
}

await_ports 0 1
both 'dmesg --clear'
check "netdev: TCP over IPv4 uses large sends and both checksum offloads" \
    raises 'tx_tso_packets tx_csum_partial rx_csum_complete' echoes 10.0.0.2
check "netdev: so does TCP over IPv6" raises tx_tso_packets echoes fe80::aff:fe00:2%eth0
check "netdev: UDP is segmented, and its flows spread over the queues" \
    raises 'tx_tso_packets rx0_packets rx1_packets' datagrams 10.0.0.2 fe80::aff:fe00:2%eth0
check "netdev: ethtool describes the port" describes
check "netdev: ethtool's self-test loops a frame back" says 'Loopback Test.* 0' ethtool -t eth0
check "netdev: RDMA is counted" counts_rdma
check "netdev: VLAN tags are inserted and stripped" raises 'tx_added_vlan_packets rx_removed_vlan_packets' tagged
check "netdev: service tags work" service_tagged
check "netdev: only a promiscuous netdev hears other addresses and VLANs" filters
check "netdev: a rule of ethtool's drops its frames" drop_rule
check "netdev: TCP works without the offloads" without_offloads
check "netdev: rings and channels change under load" changes_under_load
check "netdev: a raw packet QP takes the frames of its rule" /usr/bin/python3 -IB "$frames" raw
check "netdev: the MTU is obeyed" smaller_mtu
check "netdev: the port goes down and up with the interface" down_and_up
check "netdev: RDMA works on a macvlan" on_macvlan
check "netdev: a suspend is refused" says Read-only sh -c '! { echo freeze >/sys/power/state; } 2>&1'
check "netdev: RDMA follows a new MAC address" new_address
check "netdev: the kernels' logs are clean" has_clean_logs
