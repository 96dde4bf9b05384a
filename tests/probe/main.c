#include "probe.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

static const struct {
    const char *name;
    int arguments;
    void (*run)(char **);
} COMMANDS[] = {
    {"send", 3, send_input},           // KIND CALL ADDRESS
    {"talk", 3, talk},                 // KIND CALL ADDRESS
    {"socket", 3, open_socket},        // FAMILY TYPE PROTOCOL
    {"foreign", 2, foreign},           // ABI ADDRESS
    {"exec-32", 2, exec_32},           // PROGRAM ARGUMENT
    {"hold", 1, hold},                 // ADDRESS
    {"round-trip", 4, round_trip},     // KIND CALL BOUND DIALLED
    {"listen-on-input", 0, listen_on_input},
    {"full-backlog", 1, full_backlog}, // ADDRESS
    {"storm", 1, storm},               // ADDRESS
    {"io-uring", 0, io_uring},
    {"request-key", 0, request_key},
    {"type", 1, type_key},             // KEY
    {"paste", 0, paste},
    {"seize", 1, seize},               // PID
    {"set-limit", 1, set_limit},       // PID
    {"open", 2, open_path},            // read|write PATH
    {"clone-into", 1, clone_into},     // CGROUP
    {"take-program", 1, take_program}, // CGROUP
    {"without", 2, without},           // FEATURE SCRIPT
};

long check(long result, const char *call) {
    if (result < 0) {
        printf("%s %s\n", call, strerrorname_np(errno));
        exit(1);
    }
    return result;
}

bool is(const char *word, const char *other) { return strcmp(word, other) == 0; }

int number(const char *word) { return (int)strtol(word, NULL, 10); }

// `thread` and `undumpable` may come before a command.
static void *run(void *list) {
    char **words = list;
    int count = 0;
    while (words[count]) {
        count++;
    }
    if (count > 1 && is(words[0], "thread")) {
        pthread_t thread;
        errno = pthread_create(&thread, NULL, run, words + 1);
        check(-errno, "pthread_create");
        pthread_join(thread, NULL);
        return NULL;
    }
    if (count > 1 && is(words[0], "undumpable")) {
        check(prctl(PR_SET_DUMPABLE, 0), "prctl");
        return run(words + 1);
    }
    for (size_t at = 0; at < sizeof COMMANDS / sizeof *COMMANDS; at++) {
        if (count == COMMANDS[at].arguments + 1 && is(words[0], COMMANDS[at].name)) {
            COMMANDS[at].run(words + 1);
            return NULL;
        }
    }
    fputs("probe: no such command\n", stderr);
    exit(2);
}

int main(int count, char **words) {
    signal(SIGPIPE, SIG_IGN);
    run(words + (count > 0));
    return 0;
}
