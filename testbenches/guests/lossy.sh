#!/bin/sh
# host0 has the adapter and host1 Soft-RoCE. The link between them loses 1% of the frames each way.
# shellcheck source=testbenches/guests/checks.sh
. "$(dirname "$0")/checks.sh"

check "Soft-RoCE with loss: SEND, WRITE, READ and atomics, each way" says 'passed +rc fetch-add' verified 1 \
    --max-size 70000 --transports rc --operations send,write,read,compare-swap,fetch-add
check "Soft-RoCE with loss: UD, each way" verified 1 --transports ud --operations lossy-stream
