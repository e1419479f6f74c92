#!/bin/sh
# host0 has two processors, and has not loaded the driver.
# shellcheck source=testbenches/guests/checks.sh
. "$(dirname "$0")/checks.sh"

device=/sys/bus/pci/devices/0000:00:05.1

# Each processor reads VERSION, the first register, over and over.
read_together() {
    echo 1 >$device/enable
    python3 - $device/resource1 <<'END'
import mmap, os, sys
registers = memoryview(mmap.mmap(os.open(sys.argv[1], os.O_RDWR), 4096)).cast("I")
version = registers[0]
child = os.fork()
os.sched_setaffinity(0, {1 if child else 0})
wrong = sum(registers[0] != version for _ in range(3000))
print(wrong, "reads were wrong")
sys.exit(version == 0 or wrong != 0 or (child != 0 and os.wait()[1] != 0))
END
}

exchange_across() {
    /sbin/modprobe vmw_pvrdma
    timeout 120 taskset 1 ibv_rc_pingpong -g 1 -n 200 &
    until grep -q ':4853 0*:0000 0A' /proc/net/tcp /proc/net/tcp6 || ! kill -0 $!; do sleep 0.1; done
    timeout 120 taskset 2 ibv_rc_pingpong -g 1 -n 200 localhost && wait $!
}

check "two processors read a register at once" read_together
check "a pingpong runs between two processors" says '^200 iters' exchange_across
