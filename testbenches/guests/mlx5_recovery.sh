#!/bin/sh
# host0 and host1 have mlx5. The adapter of host1 has a fatal error some time after the file `ready` appears.
# shellcheck source=testbenches/guests/checks.sh
. "$(dirname "$0")/checks.sh"

reporter="devlink health show pci/0000:00:05.0 reporter fw_fatal"

# It waits for a client that never comes, with a QP and posted receives.
hold_queues() {
    rnicsim-on 1 ibv_rc_pingpong -g 1 -p 18600 &
    eventually 1 "rdma resource show qp | grep -q 'type RC state INIT'" &&
        says 'healthy error 0 recover 0' rnicsim-on 1 sh -c "$reporter" && touch ready
}

recovers() {
    rnicsim-on 1 timeout 600 sh -c "until $reporter | grep -q 'healthy error 1 recover 1'; do sleep 1; done" &&
        says 'health recovery succeeded' rnicsim-on 1 dmesg && port_is_up 1
}

no_kernel_bug() { rnicsim-on 1 dmesg >/run/kernel.log && ! grep -E 'WARNING|BUG|Call Trace' /run/kernel.log; }

await_ports 0 1
check "recovery: a program holds queues before the error" hold_queues
check "recovery: the driver resets the adapter and starts it again" recovers
check "recovery: TCP works afterwards" tcp_echo 1
check "recovery: rping -V works afterwards" rping_to 1
check "recovery: ibv_rc_pingpong works afterwards" pair 1 ibv_rc_pingpong -g 1 -n 100 -c
check "recovery: the kernel reports no bug" no_kernel_bug
