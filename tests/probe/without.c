// Runs a script on what looks like a poorer machine, by way of a seccomp filter.
#include "probe.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

// A call meets a row if the low half of that argument, under the mask, has the value.
static const struct {
    const char *feature;
    uint32_t call, argument, mask, value, verdict;
} ROWS[] = {
    {"bpf", SYS_bpf, 0, 0, 0, SECCOMP_RET_ERRNO | EPERM},
    {"close_range", SYS_close_range, 0, 0, 0, SECCOMP_RET_ERRNO | ENOSYS},
    {"fanotify", SYS_fanotify_mark, 0, 0, 0, SECCOMP_RET_ERRNO | EINVAL},
    {"pidfd_getfd", SYS_pidfd_getfd, 0, 0, 0, SECCOMP_RET_ERRNO | EPERM},
    {"process_vm_readv", SYS_process_vm_readv, 0, 0, 0, SECCOMP_RET_ERRNO | ENOSYS},
    {"seccomp", SYS_seccomp, 0, 0, 0, SECCOMP_RET_ERRNO | EINVAL},
    // Overlays are the only new mounts that are read-only and allow programs.
    {"overlay", SYS_mount, 3, MS_RDONLY | MS_NOEXEC | MS_REMOUNT, MS_RDONLY,
     SECCOMP_RET_ERRNO | ENODEV},
    {"pid-namespaces", SYS_unshare, 0, CLONE_NEWPID, CLONE_NEWPID, SECCOMP_RET_ERRNO | ENOSPC},
    {"user-namespaces", SYS_unshare, 0, CLONE_NEWUSER, CLONE_NEWUSER, SECCOMP_RET_ERRNO | EPERM},
    {"user-namespaces", SYS_clone, 0, CLONE_NEWUSER, CLONE_NEWUSER, SECCOMP_RET_ERRNO | EPERM},
    // Bubblewrap uses `clone`, and so is exempt.
    {"user-unshare", SYS_unshare, 0, CLONE_NEWUSER, CLONE_NEWUSER, SECCOMP_RET_ERRNO | EPERM},
    // Takes the one listener that a process can have, for a call that nothing makes.
    {"listener", SYS_acct, 0, 0, 0, SECCOMP_RET_USER_NOTIF},
};

void without(char **arguments) {
    for (size_t at = 0; at < sizeof ROWS / sizeof *ROWS; at++) {
        if (!is(ROWS[at].feature, arguments[0])) {
            continue;
        }
        const uint32_t argument = (uint32_t)offsetof(struct seccomp_data, args) + 8 * ROWS[at].argument;
        struct sock_filter steps[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ROWS[at].call, 0, 4),
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, argument),
            BPF_STMT(BPF_ALU | BPF_AND | BPF_K, ROWS[at].mask),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ROWS[at].value, 0, 1),
            BPF_STMT(BPF_RET | BPF_K, ROWS[at].verdict),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        };
        const struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
        const bool listens = ROWS[at].verdict == SECCOMP_RET_USER_NOTIF;
        const unsigned long flags = listens ? SECCOMP_FILTER_FLAG_NEW_LISTENER : 0;
        const long listener =
            check(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter), "seccomp");
        if (listens) {
            check(fcntl((int)listener, F_SETFD, 0), "fcntl");
        }
    }
    check(execlp("sh", "sh", "-c", arguments[1], NULL), "exec");
}
