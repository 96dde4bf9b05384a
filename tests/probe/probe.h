// Makes the system calls that no shell tool makes. A failure prints the call and its error's
// name, as in "connect EACCES", and exits with 1.
#pragma once
#define _GNU_SOURCE

#include <stdbool.h>
#include <sys/socket.h>

struct address {
    struct sockaddr_storage storage;
    socklen_t length;
};

// Returns `result` unless it is negative.
long check(long result, const char *call);
bool is(const char *word, const char *other);
int number(const char *word);

// `1.2.3.4:80`, `[::1]:80`, `@abstract` or a path.
struct address parse_address(const char *text);
const struct sockaddr *raw(const struct address *address);
// `stream`, `seqpacket`, `datagram`, `pair`, `mptcp` or `icmp`.
int make_socket(const char *kind, const struct address *address);

void send_input(char **arguments);
void talk(char **arguments);
void open_socket(char **arguments);
void foreign(char **arguments);
void exec_32(char **arguments);

void hold(char **arguments);
void listen_on_input(char **arguments);
void round_trip(char **arguments);
void full_backlog(char **arguments);
void storm(char **arguments);

void io_uring(char **arguments);
void request_key(char **arguments);
void type_key(char **arguments);
void paste(char **arguments);
void seize(char **arguments);
void set_limit(char **arguments);
void open_path(char **arguments);
void clone_into(char **arguments);
void take_program(char **arguments);

void without(char **arguments);
