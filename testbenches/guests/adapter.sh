#!/bin/sh
# host0 and host1 have the adapter, and no driver yet. host2 has Soft-RoCE.
# shellcheck source=testbenches/guests/checks.sh
. "$(dirname "$0")/checks.sh"

load_driver() {
    rnicsim-on "$1" sh -c 'dmesg --clear && modprobe vmw_pvrdma' &&
        says 'attached to device' rnicsim-on "$1" dmesg && log_is_clean "$1"
}

reload_20_times() {
    dmesg --clear
    for _ in $(seq 20); do
        rmmod vmw_pvrdma && modprobe vmw_pvrdma || return
    done
    [ "$(dmesg | grep -c 'attached to device')" = 20 ] && log_is_clean 0
}

# ibv_modify_qp waits only 1 s for a neighbour, so ping finds it first.
over_ipv6() { pings fe80::aff:fe00:2%eth0 && "$@"; }

unload_drivers() { rmmod vmw_pvrdma && rnicsim-on 1 rmmod vmw_pvrdma && log_is_clean 0 1; }

check "modprobe vmw_pvrdma leaves a clean log on host0" load_driver 0
check "modprobe vmw_pvrdma leaves a clean log on host1" load_driver 1
check "the driver unloads and loads 20 times" reload_20_times
check "ibv_devinfo shows the port active" says PORT_ACTIVE ibv_devinfo
check "rnicsim-on returns the command's status" exits 7 rnicsim-on 1 sh -c "exit '7'"

check "two guests: verbs-check" says 'passed +ud-srq burst' verified 1 --max-size 70000 \
    --transports rc,ud,rc-srq,ud-srq
check "two guests: verbs-check with interrupts" verified 1 --events --transports rc --operations send,burst
check "two guests: ibv_rc_pingpong" pair 1 ibv_rc_pingpong -g 1 -n 100 -c
check "two guests: ibv_rc_pingpong over IPv6, with interrupts" over_ipv6 pair 1 ibv_rc_pingpong -g 0 -n 1200 -s 64 -e
check "two guests: ibv_ud_pingpong" pair 1 ibv_ud_pingpong -g 1 -n 100 -s 1024 -c
check "two guests: ib_write_bw" says '^ 65536 +100 ' pair 1 ib_write_bw -x 1 -n 100 -F
check "two guests: ib_read_lat" says '^ 2 +100 ' pair 1 ib_read_lat -x 1 -n 100 -F
check "two guests: rping -V" rping_to 1
check "two guests: NVMe over RDMA" nvme_works

check "Soft-RoCE: SEND, WRITE, READ and atomics, each way" says 'passed +rc fetch-add' verified 2 --max-size 70000 \
    --transports rc --operations send,send-immediate,write,write-immediate,read,compare-swap,fetch-add,burst
check "Soft-RoCE: UD, each way" verified 2 --transports ud
check "Soft-RoCE: rping -V" rping_to 2

check "the drivers unload with clean logs" unload_drivers
