#!/bin/sh
# What the scripts that run on host0 share. Each check prints one line, and its output if it fails.

# check NAME COMMAND...
check() {
    name=$1
    shift
    if ("$@") >/run/check.log 2>&1; then
        echo "passed  $name"
    else
        echo "FAILED  $name"
        tail -n 40 /run/check.log | sed 's/^/        /'
    fi
}

# says PATTERN COMMAND...: the command succeeds, and prints a line that matches.
says() {
    pattern=$1
    shift
    "$@" >/run/says.log 2>&1
    status=$?
    cat /run/says.log
    [ $status = 0 ] && grep -Eq "$pattern" /run/says.log
}

# exits STATUS COMMAND...
exits() {
    wanted=$1
    shift
    "$@"
    [ $? = "$wanted" ]
}

# eventually HOST CONDITION
eventually() { rnicsim-on "$1" timeout 120 sh -c "until $2; do sleep 0.1; done"; }

# soon COMMAND...: like eventually, for a function of this shell.
soon() {
    deadline=$(($(date +%s) + 120))
    until "$@"; do
        [ "$(date +%s)" -lt $deadline ] || return
        sleep 0.1
    done
}

address_of() { eval "echo \$RNICSIM_ADDR$1"; }

listening="grep -q ':4853 0*:0000 0A' /proc/net/tcp /proc/net/tcp6" # on port 18515

# serve HOST PROGRAM...: starts a server, and returns when it listens.
serve() {
    host=$1
    shift
    rnicsim-on "$host" timeout 200 "$@" &
    server=$!
    eventually "$host" "$listening"
}

# client PROGRAM...: both it and the server must succeed.
client() {
    timeout 200 "$@"
    status=$?
    wait "$server" && [ $status = 0 ]
}

# pair HOST PROGRAM...: a stock program, with its server on that host.
pair() {
    serve "$@" || return
    shift
    client "$@" "$(address_of "$host")"
}

# verified HOST OPTION...: verbs-check, in which each side takes its turn as the requester.
verified() {
    host=$1
    shift
    serve "$host" verbs-check --gid-index 1 --listen 18515 "$@" &&
        client verbs-check --gid-index 1 --connect "$(address_of "$host")" --port 18515 "$@"
}

# cm_serve HOST PROGRAM...: like serve, for a server that listens through the connection manager.
cm_serve() {
    host=$1
    shift
    rnicsim-on "$host" timeout 200 "$@" &
    server=$!
    eventually "$host" "rdma resource show cm_id | grep LISTEN | grep -q 'comm $1'"
}

# rping_to HOST
rping_to() { cm_serve "$1" rping -s -V -C 10 && says 'rdma-ping-9' client rping -c -a "$(address_of "$1")" -V -v -C 10; }

# pings ADDRESS [OPTION...]: each of three requests is answered. BusyBox obeys -W only until its first reply, and with -A
# may send more than -c, so each request has its own ping. Linux would drop a request after 3 s without its neighbour.
pings() {
    for tries in /proc/sys/net/ipv[46]/neigh/*/mcast_solicit; do echo 60 >"$tries"; done
    for _ in 1 2 3; do
        says '^1 packets transmitted, 1 packets received, 0% packet loss' busybox ping -c 1 -W 60 "$@" || return
    done
}

# tcp_echo HOST: 2 MiB go there and come back unchanged.
tcp_echo() {
    head --bytes 2M /dev/urandom >/run/sent
    serve "$1" busybox nc -l -p 18515 -e cat &&
        client busybox nc "$(address_of "$1")" 18515 </run/sent >/run/echoed && cmp /run/sent /run/echoed
}

# It writes, reads back and resets the controller, with the disk on host1.
nvme_works() { says 'works after a reset' timeout 300 sh "$(dirname "$0")/../../examples/guests/nvme.sh"; }

# port_is_up HOST: and GID 1 is that of its IPv4 address, as the other checks assume.
port_is_up() {
    port=/sys/class/infiniband/mlx5_0/ports/1
    eventually "$1" "grep -qs ACTIVE $port/state && grep -qs ffff:0a00:000$(($1 + 1)) $port/gids/1"
}

# await_ports HOST...: a guest's start-up waits only about 10 s for its port.
await_ports() { for each; do port_is_up "$each"; done; }

# log_is_clean HOST...: no warning or worse since the kernel started init. Loading an unsigned module taints the kernel,
# and a busy machine upsets its clocks.
log_is_clean() {
    for logger in "$@"; do
        rnicsim-on "$logger" dmesg --raw >/run/kernel.log || return
        ! tac /run/kernel.log | sed '/Run \/init as init/,$d' | grep '^<[0-4]>' |
            grep -Ev 'taint|hrtimer|clocksource|sched:|hpet: Lost' || return
    done
}
