// Sends standard input to an address, by each call that can.
#include "probe.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <unistd.h>

struct address parse_address(const char *text) {
    struct address address = {0};
    const char *colon = strrchr(text, ':');
    if (!colon) {
        struct sockaddr_un local = {.sun_family = AF_UNIX};
        snprintf(local.sun_path, sizeof local.sun_path, "%s", text);
        address.length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(local.sun_path));
        if (text[0] == '@') {
            local.sun_path[0] = 0;
        }
        memcpy(&address.storage, &local, sizeof local);
        return address;
    }
    char host[INET6_ADDRSTRLEN];
    const int bracket = text[0] == '[';
    snprintf(host, sizeof host, "%.*s", (int)(colon - text) - 2 * bracket, text + bracket);
    const in_port_t port = htons((in_port_t)number(colon + 1));
    errno = EINVAL;
    if (bracket) {
        struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = port};
        check(inet_pton(AF_INET6, host, &v6.sin6_addr) - 1, "inet_pton");
        memcpy(&address.storage, &v6, address.length = sizeof v6);
    } else {
        struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = port};
        check(inet_pton(AF_INET, host, &v4.sin_addr) - 1, "inet_pton");
        memcpy(&address.storage, &v4, address.length = sizeof v4);
    }
    return address;
}

const struct sockaddr *raw(const struct address *address) {
    return (const struct sockaddr *)&address->storage;
}

int make_socket(const char *kind, const struct address *address) {
    const int family = address->storage.ss_family;
    int type = SOCK_DGRAM, protocol = 0;
    if (is(kind, "pair")) {
        int ends[2];
        check(socketpair(family, type, 0, ends), "socketpair");
        return ends[0];
    }
    if (is(kind, "stream") || is(kind, "mptcp")) {
        type = SOCK_STREAM;
        protocol = is(kind, "mptcp") ? IPPROTO_MPTCP : 0;
    } else if (is(kind, "seqpacket")) {
        type = SOCK_SEQPACKET;
    } else if (is(kind, "icmp")) {
        protocol = family == AF_INET ? IPPROTO_ICMP : IPPROTO_ICMPV6;
    }
    return (int)check(socket(family, type, protocol), "socket");
}

static struct iovec read_input(void) {
    static char bytes[1 << 16];
    return (struct iovec){bytes, fread(bytes, 1, sizeof bytes, stdin)};
}

// On a stream, the calls that take an address connect by TCP Fast Open.
static int deliver(char **arguments) {
    const char *kind = arguments[0], *call = arguments[1];
    struct address to = parse_address(arguments[2]);
    const int fd = make_socket(kind, &to), flags = is(kind, "stream") ? MSG_FASTOPEN : 0;
    struct iovec data = read_input();
    struct mmsghdr message = {
        .msg_hdr = {.msg_name = &to.storage, .msg_namelen = to.length, .msg_iov = &data, .msg_iovlen = 1},
    };
    if (is(call, "sendto")) {
        check(sendto(fd, data.iov_base, data.iov_len, flags, raw(&to), to.length), call);
    } else if (is(call, "sendmsg")) {
        check(sendmsg(fd, &message.msg_hdr, flags), call);
    } else if (is(call, "sendmmsg")) {
        check(sendmmsg(fd, &message, 1, flags), call);
    } else {
        if (is(call, "fast-connect")) {
            const int on = 1;
            check(setsockopt(fd, IPPROTO_TCP, TCP_FASTOPEN_CONNECT, &on, sizeof on), "setsockopt");
        }
        check(connect(fd, raw(&to), to.length), "connect");
        check(write(fd, data.iov_base, data.iov_len), "write");
    }
    return fd;
}

static void print_answer(int fd, bool only_one_read) {
    char bytes[4096];
    long length;
    do {
        length = check(read(fd, bytes, sizeof bytes), "read");
        fwrite(bytes, 1, (size_t)length, stdout);
    } while (length > 0 && !only_one_read);
}

void send_input(char **arguments) { close(deliver(arguments)); }

// A DNS server keeps its stream open, so there too one read is the whole answer.
void talk(char **arguments) {
    const char *port = strrchr(arguments[2], ':');
    print_answer(deliver(arguments), is(arguments[0], "datagram") || (port && is(port, ":53")));
}

void open_socket(char **arguments) {
    close((int)check(socket(number(arguments[0]), number(arguments[1]), number(arguments[2])), "socket"));
}

#ifdef __x86_64__
static long call_32(long call, long first, long second, long third) {
    int result;
    __asm__ volatile("int $0x80"
                     : "=a"(result)
                     : "a"(call), "b"(first), "c"(second), "d"(third)
                     : "memory", "r8", "r9", "r10", "r11");
    errno = -result;
    return result;
}

// What a 32-bit call points to is static, which in this program lies below 4 GiB.
void foreign(char **arguments) {
    enum { SOCKETCALL = 102, SOCKET = 359, CONNECT = 362, X32 = 0x40000000 };
    static struct address to;
    const char *abi = arguments[0];
    to = parse_address(arguments[1]);
    const int family = to.storage.ss_family;
    long fd;
    if (is(abi, "x32")) {
        fd = check(syscall(X32 | SYS_socket, family, SOCK_STREAM, 0), "socket");
    } else if (is(abi, "socketcall")) {
        static int list[3] = {0, SOCK_STREAM, 0};
        list[0] = family;
        fd = check(call_32(SOCKETCALL, 1, (long)list, 0), "socket");
    } else if (is(abi, "i386")) {
        fd = check(call_32(SOCKET, family, SOCK_STREAM, 0), "socket");
    } else {
        fd = make_socket("stream", &to);
    }
    check(call_32(CONNECT, fd, (long)&to.storage, to.length), "connect");
    const struct iovec data = read_input();
    check(writev((int)fd, &data, 1), "write");
    print_answer((int)fd, false);
}

// The kernel ignores the upper half of each register, and so must a monitor.
void exec_32(char **arguments) {
    enum { EXECVE = 11 };
    static char words[2][256];
    static int list[3];
    for (int at = 0; at < 2; at++) {
        snprintf(words[at], sizeof *words, "%s", arguments[at]);
        list[at] = (int)(long)words[at];
    }
    check(call_32(EXECVE, 1L << 40 | (long)words[0], 1L << 40 | (long)list, 0), "execve");
}
#else
void foreign(char **arguments) {
    errno = ENOEXEC;
    check(-1, arguments[0]);
}

void exec_32(char **arguments) { foreign(arguments); }
#endif
