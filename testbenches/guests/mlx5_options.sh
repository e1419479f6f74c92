#!/bin/sh
# host0 has mlx5, unsigned copies of its modules, and prof_sel=0 on the kernel's command line. peer.sh is its --peer.
# Its adapter.roce.mtu is 2048, and its port runs at 200 Gb/s.
# shellcheck source=testbenches/guests/checks.sh
. "$(dirname "$0")/checks.sh"

own_modules_run() { says E cat /sys/module/mlx5_core/taint && says E cat /sys/module/mlx5_ib/taint; }
reload() { rmmod mlx5_ib mlx5_core && modprobe mlx5_ib && own_modules_run && port_is_up 0; }
peer_echoes() { echo hello | timeout 60 busybox nc "$RNICSIM_ADDR1" 7; }
optional_counter_is_declined() {
    ! rdma statistic set link mlx5_0/1 optional-counters cc_rx_ce_pkts && rdma statistic show
}

check "mlx5: --driver loads both modules" own_modules_run
check "mlx5: modprobe takes them too" reload
check "mlx5: --append gives them a parameter" says '^0$' cat /sys/module/mlx5_core/parameters/prof_sel
check "mlx5: the port's MTU is the adapter's" says 'active_mtu:.*2048' ibv_devinfo
check "mlx5: so is its rate" says '^200 Gb' cat /sys/class/infiniband/mlx5_0/ports/1/rate
check "mlx5: a counter that is not offered does no harm" says rx_write_requests optional_counter_is_declined
check "mlx5 and --peer: ping over IPv6" pings fe80::5054:ff:fe12:3456%eth0
check "mlx5 and --peer: TCP" says hello peer_echoes
check "mlx5 and --peer: rping -V" says rdma-ping-9 timeout 200 rping -c -a "$RNICSIM_ADDR1" -V -v -C 10
