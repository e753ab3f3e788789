"""The seccomp filters. A call that they do not list fails with ENOSYS, as on an older kernel.

That leaves out tracing, namespaces, mounts, io_uring, BPF, inotify, keyrings, and System V and
POSIX IPC, whose objects would outlast a runner. Some calls succeed and do nothing, where a failure
would break a compiler or a driver.
"""

import errno
import os
import socket
from contextlib import suppress

import seccompy
from seccompy import Action, ArgCmp, CmpOp, Filter, FilterFlag

_ALLOWED = """
    read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek sendfile splice
    tee copy_file_range open openat creat close close_range dup dup2 dup3 pipe pipe2 fcntl ioctl
    flock fsync fdatasync sync_file_range ftruncate truncate fallocate fadvise64 readahead
    stat fstat lstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat
    getdents getdents64 getcwd chdir fchdir umask mkdir mkdirat rmdir mknod mknodat unlink unlinkat
    rename renameat renameat2 link linkat symlink symlinkat

    mmap mprotect munmap mremap brk msync mincore madvise mlock mlock2 munlock mlockall munlockall
    mbind get_mempolicy set_mempolicy memfd_create membarrier mseal map_shadow_stack
    pkey_alloc pkey_free pkey_mprotect

    clone fork vfork execve execveat exit exit_group wait4 waitid set_tid_address rseq
    set_robust_list futex futex_waitv futex_wait futex_wake futex_requeue prctl arch_prctl
    getpid gettid getppid getpgrp getpgid getsid getuid geteuid getresuid getgid getegid getresgid
    getgroups setuid setresuid setgid setresgid capget getrlimit setrlimit getrusage times sysinfo
    uname getcpu getrandom getpriority ioprio_get sched_yield sched_getaffinity sched_getparam
    sched_getscheduler sched_getattr sched_get_priority_max sched_get_priority_min
    sched_rr_get_interval

    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigtimedwait rt_sigsuspend
    sigaltstack signalfd signalfd4 restart_syscall pause kill tgkill

    time gettimeofday clock_gettime clock_getres nanosleep clock_nanosleep alarm getitimer setitimer
    timer_create timer_settime timer_gettime timer_getoverrun timer_delete
    timerfd_create timerfd_settime timerfd_gettime eventfd eventfd2 poll ppoll select pselect6
    epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2

    bind listen connect accept accept4 shutdown getsockname getpeername getsockopt setsockopt
    sendto recvfrom sendmsg recvmsg sendmmsg recvmmsg
"""
# Landlock does not guard a file's mode, owner or times. And every process stays in its runner's
# process group, so that one signal ends them all.
_IGNORED = """
    chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utime utimes futimesat utimensat
    setsid setpgid
"""
_ATTRIBUTES = " ".join(
    f"{form}{verb}xattr" for form in ("", "l", "f") for verb in ("get", "set", "list", "remove")
)
_SCHEDULING = "sched_setaffinity sched_setparam sched_setscheduler sched_setattr"

# From the kernel's headers.
_CLONE_NEW = (0x20000, *(0x2000000 << bit for bit in range(6)))
_F_SETOWN, _F_SETOWN_EX, _F_SETLEASE, _F_NOTIFY = 8, 15, 1024, 1026
_INT, _ACCESS_MODE, _SOCKET_TYPE, _IOCTL_TYPE = 0xFFFFFFFF, 3, 0xF, 0xFF00
# Those of ext4, XFS, Btrfs, F2FS and FAT, which can change a file that is open for reading, and
# those of sockets, which can aim a signal.
_REFUSED_IOCTLS = (ord("f"), ord("v"), ord("X"), 0x94, 0xF5, ord("r"), 0x89)


def common() -> Filter:
    """Returns the filter that every sandbox has. Load it last, since it allows no further one."""
    rules = _new(Action.ERRNO | errno.ENOSYS)
    for flag in _CLONE_NEW:
        rules.errno("clone", errno.EPERM, args=[_bits(0, flag, flag)])
    for kind in _REFUSED_IOCTLS:
        rules.errno("ioctl", errno.ENOTTY, args=[_bits(1, _IOCTL_TYPE, kind << 8)])
    # CUDA needs a local socket. A datagram socket could send to an address without connecting.
    for call in ("socket", "socketpair"):
        for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):
            rules.allow(call, args=[_int(0, socket.AF_UNIX), _bits(1, _SOCKET_TYPE, kind)])
        rules.errno(call, errno.EACCES)
    # A process may change only itself, which is process 0.
    for number in _known(f"{_SCHEDULING} prlimit64 move_pages"):
        rules.allow(number, args=[_int(0, 0)])
    rules.allow("setpriority", args=[_int(0, os.PRIO_PROCESS), _int(1, 0)])
    # `Path.touch` creates a file only if setting its times to now has failed.
    rules.errno("utimensat", errno.EPERM, args=[(1, CmpOp.NE, 0), (2, CmpOp.EQ, 0)])
    for number in _known(f"{_IGNORED} {_SCHEDULING} setpriority"):
        rules.errno(number, 0)
    for number in _known(_ATTRIBUTES):
        rules.errno(number, errno.ENOTSUP)
    for number in _known(_ALLOWED):
        rules.allow(number)
    _ = rules.program  # compiled once, and not in each fork
    return rules


def without_namespaces(*, gpu: bool) -> Filter:
    """Returns the extra filter for a runner that shares the machine's processes and files."""
    rules = _new(Action.ALLOW)
    for target in (0, os.getpid(), -os.getpid()):  # itself, or its process group
        rules.allow("kill", args=[_int(0, target)])
    rules.allow("tgkill", args=[_int(0, os.getpid())])
    for operation in (_F_SETOWN, _F_SETOWN_EX, _F_SETLEASE, _F_NOTIFY):
        rules.errno("fcntl", errno.EPERM, args=[_int(1, operation)])
    # Landlock has guarded truncation only since Linux 6.2. It has always guarded opening a file to
    # write, but asks no right for access mode 3.
    for call, flags in (("open", 1), ("openat", 2)):
        for mask, value in ((_ACCESS_MODE | os.O_TRUNC, os.O_TRUNC), (_ACCESS_MODE, 3)):
            for number in _known(call):
                rules.errno(number, errno.EACCES, args=[_bits(flags, mask, value)])
    # CUDA listens on a socket, and looks for its multi-process service on another.
    for number in _known("kill tgkill truncate accept accept4" + " bind listen" * (not gpu)):
        rules.errno(number, errno.EPERM)
    rules.errno("connect", errno.ENOENT)
    rules.errno("fallocate", errno.EOPNOTSUPP)  # it would fill a disk before the judge looked
    return rules


def _new(default: int) -> Filter:
    # Before Linux 5.16, a filter also turned on a Spectre mitigation that slows all arithmetic.
    quick = FilterFlag.SPEC_ALLOW
    return Filter(default, flags=quick if seccompy.flag_supported(quick) else FilterFlag.NONE)


def _known(names: str) -> list[int]:
    """Returns the numbers of those calls that this architecture has."""
    numbers = []
    for name in names.split():
        with suppress(ValueError):
            numbers.append(seccompy.syscall_nr(name))
    return numbers


def _bits(index: int, mask: int, value: int) -> ArgCmp:
    return ArgCmp(index, CmpOp.MASKED_EQ, value, mask)


def _int(index: int, value: int) -> ArgCmp:
    """Compares an int argument by its low 32 bits, which are all that the kernel reads."""
    return _bits(index, _INT, value & _INT)
