#!/bin/sh
# A real peer that runs each line which appears as the file "command", and leaves the files "output" and "status".
sh "$(dirname "$0")/peer_port.sh" || exit
touch ready
while :; do
    until [ -e command ]; do sleep 0.1; done
    line=$(cat command)
    rm command
    eval "$line" >/run/output 2>&1
    echo $? >ended
    cp /run/output output
    mv ended status
done
