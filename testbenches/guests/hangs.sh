#!/bin/sh
# Usage: hangs.sh pvrdma|mlx5
# Plants one bug after another in the stock driver. hangs.py has described each in a file, and judges the reports.
set -e
device=0000:00:05.1

plant() { xargs /sbin/insmod hangs_skip.ko <"$1.bug"; }
heal() { /sbin/rmmod hangs_skip; }
# await RULE [SECONDS]: leaves the guest idle until the rule has been named.
await() {
    for _ in $(seq "${2-300}"); do
        ! grep -q "error\[$1\]" err || return 0
        sleep 1
    done
    return 1
}
# The kernel sends a connection request through QP 1, and gets a rejection there.
knock() { rping -c -a "$RNICSIM_ADDR0" >/dev/null 2>&1 & }

# No bug: it stays stopped beside what follows, with a completion in a CQ that is no longer armed.
stop_a_program() {
    pingpong="ibv_rc_pingpong -g 1 -e -s 1 -n 100000000"
    $pingpong >/dev/null &
    server=$!
    until grep -q ':4853 0*:0000 0A' /proc/net/tcp /proc/net/tcp6; do kill -0 $server; sleep 0.2; done
    $pingpong localhost >/dev/null &
    until [ "$(rdma resource show qp | grep -c 'type RC state RTS')" = 2 ]; do kill -0 $!; sleep 0.2; done
    kill -STOP $server
}

miss_a_doorbell() {
    plant doorbell
    knock
    sleep 1
    touch knocked
    await doorbell-missing
    heal
}

# The first knock uses up the CQ's last arming. A slow guest may handle the second one in that same poll.
forget_to_arm() {
    plant arm
    knock
    sleep 1
    for _ in $(seq 10); do
        knock
        ! await cq-unpolled 30 || break
    done
    heal
}

on_pvrdma() {
    echo 0 >/sys/bus/pci/drivers_autoprobe
    /sbin/modprobe vmw_pvrdma
    plant interrupt
    echo $device >/sys/bus/pci/drivers/vmw_pvrdma/bind &
    await interrupt-held
    heal
    busybox devmem $(($(sed -n '2s/ .*//p' /sys/bus/pci/devices/$device/resource) + 0x1c)) 32 0 # IMR
    wait

    stop_a_program
    miss_a_doorbell
    forget_to_arm
    plant answer
    ibv_devinfo >/dev/null
}

on_mlx5() {
    stop_a_program
    miss_a_doorbell
    forget_to_arm
    plant interrupt
    kill -CONT "$server"
    await interrupt-held
    heal
    plant answer
    ibv_devinfo >/dev/null
}

touch booted
until [ -e prepared ]; do sleep 0.5; done
"on_$1"
sleep 300
