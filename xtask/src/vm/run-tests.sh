#!/bin/sh
# Runs the tests in the virtual machine, sends their status to the second serial port, and stops it.
export PATH=/usr/local/bin:/usr/sbin:/usr/bin
echo "$(uname --kernel-name --kernel-release), process 1 is $(cat /proc/1/comm)"
sh /test-command </dev/null
echo $? >/dev/ttyS1
stty --file=/dev/ttyS1 drain raw
exec busybox reboot -f
