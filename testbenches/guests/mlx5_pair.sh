#!/bin/sh
# host0 and host1 have mlx5.
# shellcheck source=testbenches/guests/checks.sh
. "$(dirname "$0")/checks.sh"

await_ports 0 1
check "mlx5: ping, in frames of the full size" pings "$RNICSIM_ADDR1" -s 4172
check "mlx5: ping over IPv6" pings fe80::aff:fe00:2%eth0
check "mlx5: TCP, each way" tcp_echo 1
check "mlx5: verbs-check" says 'passed +ud-srq burst' verified 1 --max-size 70000 --transports rc,uc,ud,rc-srq,ud-srq
check "mlx5: verbs-check with interrupts" verified 1 --events --transports rc --operations send,burst
check "mlx5: rping -V" rping_to 1
check "mlx5: ibv_rc_pingpong" pair 1 ibv_rc_pingpong -g 1 -n 100 -c
check "mlx5: ibv_rc_pingpong over IPv6, with interrupts" pair 1 ibv_rc_pingpong -g 0 -n 1200 -s 64 -e
check "mlx5: ibv_uc_pingpong" pair 1 ibv_uc_pingpong -g 1 -n 100 -c
check "mlx5: ibv_ud_pingpong" pair 1 ibv_ud_pingpong -g 1 -n 100 -s 1024 -c
check "mlx5: ibv_srq_pingpong" pair 1 ibv_srq_pingpong -g 1 -n 100 -q 4 -c
check "mlx5: ib_write_bw" says '^ 65536 +100 ' pair 1 ib_write_bw -x 1 -n 100 -F
check "mlx5: ib_send_bw" says '^ 65536 +100 ' pair 1 ib_send_bw -x 1 -n 100 -F
check "mlx5: ib_read_lat" says '^ 2 +100 ' pair 1 ib_read_lat -x 1 -n 100 -F
check "mlx5: ib_atomic_lat" says '^ 8 +100 ' pair 1 ib_atomic_lat -x 1 -n 100 -F
check "mlx5: NVMe over RDMA" nvme_works
check "mlx5: the traffic leaves clean logs" log_is_clean 0 1
