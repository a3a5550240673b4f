/* Makes the file system look poorer than it is, by having the kernel refuse this process some calls. */
#ifndef STAND_IN_H
#define STAND_IN_H

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "check.h"

/* Fails `call` if the bits of `mask` in its second argument are `value`. */
static inline void refuse(int call, unsigned mask, unsigned value, int error) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    EXPECT(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    EXPECT(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
}

/* `features` names any of `kind`, `direct` and `locks`. */
static inline void do_without(const char *features) {
    int commands[] = {F_GETLK, F_SETLK, F_SETLKW, F_OFD_GETLK, F_OFD_SETLK, F_OFD_SETLKW};
    if (strstr(features, "kind")) refuse(SYS_fstatfs, 0, 0, ENOSYS);
    if (strstr(features, "direct")) refuse(SYS_fcntl, ~0u, F_SETFL, EINVAL);
    for (size_t i = 0; strstr(features, "locks") && i < sizeof commands / sizeof *commands; i++)
        refuse(SYS_fcntl, ~0u, commands[i], ENOLCK);
}

#endif
