#!/bin/sh
# host0 and host1 have mlx5, host2 pvrdma and host3 Soft-RoCE. Each link loses 1% of the frames each way.
# shellcheck source=testbenches/guests/checks.sh
. "$(dirname "$0")/checks.sh"

reliable() {
    says 'passed +rc fetch-add' verified "$1" --max-size 20000 --transports rc --operations send,write,read,compare-swap,fetch-add
}

# The client compares the data. The server fails if the client's last ACK is lost, as it then has left.
rping_client() {
    cm_serve "$1" rping -s -V -C 30 && says rdma-ping-29 timeout 200 rping -c -a "$(address_of "$1")" -V -v -C 30
}

await_ports 0 1
check "mlx5 with loss: TCP, each way" tcp_echo 1
check "mlx5 with loss: verbs-check" reliable 1
check "mlx5 with loss: rping -V" rping_client 1
check "mlx5 and pvrdma with loss: verbs-check" reliable 2
check "mlx5 and pvrdma with loss: rping -V" rping_client 2
check "mlx5 and Soft-RoCE with loss: verbs-check" reliable 3
check "mlx5 and Soft-RoCE with loss: rping -V" rping_client 3
check "mlx5 with loss: the logs are clean" log_is_clean 0 1
