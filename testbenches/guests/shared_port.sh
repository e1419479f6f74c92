#!/bin/sh
# Two guests on the verbs backend share one port, that of a device of `rnicsim exec`. host0 has pvrdma, and host1 mlx5.
# shellcheck source=testbenches/guests/checks.sh
. "$(dirname "$0")/checks.sh"

operations=send,send-immediate,write,write-immediate,read,compare-swap,fetch-add,burst,solicited,srq-limit
resolves() { eventually "$1" 'busybox ping -c 1 -W 1 10.0.9.9; ip neighbour show 10.0.9.9 | grep lladdr'; }

check "shared port: mlx5's port is up" port_is_up 1
check "shared port: the netdev works" tcp_echo 1
check "shared port: a real peer's address resolves" resolves 0
check "shared port: likewise on mlx5" resolves 1
check "shared port: verbs-check" says 'passed +ud-srq srq-limit' \
    verified 1 --max-size 9000 --transports rc,ud,rc-srq,ud-srq --operations $operations
check "shared port: rping -V" rping_to 1
check "shared port: the kernels' logs are clean" log_is_clean 0 1
