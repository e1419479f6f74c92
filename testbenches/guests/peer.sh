#!/bin/sh
# A real peer with servers for TCP and rping.
set -eu
sh "$(dirname "$0")/peer_port.sh"

busybox nc -l -p 7 -e cat &
rping -s -V -C 10 &
until rdma resource show cm_id | grep -q LISTEN; do sleep 0.1; done
until grep -q ':0007 0*:0000 0A' /proc/net/tcp /proc/net/tcp6; do sleep 0.1; done
touch ready
wait $!
