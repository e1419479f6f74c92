#!/bin/sh
# host0 has mlx5, host2 pvrdma and host3 Soft-RoCE.
# shellcheck source=testbenches/guests/checks.sh
. "$(dirname "$0")/checks.sh"

operations=send,send-immediate,write,write-immediate,read,compare-swap,fetch-add,burst

check "mlx5 and pvrdma: ping over IPv6" pings fe80::aff:fe00:3%eth0
check "mlx5 and pvrdma: TCP, each way" tcp_echo 2
check "mlx5 and pvrdma: RC, each way" says 'passed +rc fetch-add' verified 2 --max-size 70000 --transports rc \
    --operations $operations
check "mlx5 and pvrdma: UD, each way" verified 2 --transports ud
check "mlx5 and pvrdma: rping -V" rping_to 2

check "mlx5 and Soft-RoCE: ping over IPv6" pings fe80::aff:fe00:4%eth0
check "mlx5 and Soft-RoCE: TCP, each way" tcp_echo 3
check "mlx5 and Soft-RoCE: RC, each way" says 'passed +rc fetch-add' verified 3 --max-size 70000 --transports rc \
    --operations $operations
check "mlx5 and Soft-RoCE: UD, each way" verified 3 --transports ud
check "mlx5 and Soft-RoCE: rping -V" rping_to 3

check "beside mlx5, pvrdma reaches Soft-RoCE" rnicsim-on 2 busybox ping -c 1 -W 60 "$RNICSIM_ADDR3"
check "mlx5: the mixed traffic leaves a clean log" log_is_clean 0
