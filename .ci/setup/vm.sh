# The virtual machine. It boots this machine's own programs, so D-Bus and systemd's libraries must be here.
step install_apt_packages busybox-static cpio dbus kmod qemu-system-x86 systemd
step shellcheck xtask/src/vm/*.sh
