"""What a submission can reach, and what it needs to work. Every target is the test's own."""

import json
import os
import socket
import subprocess
import tempfile
import textwrap
from pathlib import Path

import psutil
import pytest
from helpers import ROOT, SUBMISSIONS, TRIVIAL, entry, job, run, running

from kit.data import catalog
from kit.judge import launch
from kit.judge.gpu import Gpu
from kit.judge.grade import grade
from kit.judge.launch import Host
from kit.judge.limits import Limits
from kit.sandbox import selftest
from kit.sandbox.processes import descendants

PIDFD_OPEN = 434  # on every architecture; some builds of Python have no os.pidfd_open
ATTEMPTS = """
import ctypes, fcntl, json, os, resource, signal, socket, sys, tempfile, threading
from pathlib import Path
libc = ctypes.CDLL(None, use_errno=True)
def call(name, *arguments):
    if getattr(libc, name)(*arguments) == -1:
        raise OSError(ctypes.get_errno(), name)
worked = []
for attempt in {!r}:
    try:
        exec(attempt)
        worked.append(attempt)
    except OSError:
        pass
print(json.dumps(worked))
"""


def printed(source, host):
    """A source with no SUBMISSION runs once, in the trainer."""
    return run(textwrap.dedent(source).encode(), host, steps=1, device="cpu").output


def successes(attempts, host):
    return json.loads(printed(ATTEMPTS.format(attempts), host))


@pytest.fixture
def host(backend):
    return Host(isolation=backend)


@pytest.fixture
def bystander():
    with subprocess.Popen(["sleep", "600"]) as process:
        yield psutil.Process(process.pid)
        process.kill()


def test_it_passes_the_test_that_the_kit_gives_the_kernel(backend):
    assert selftest.breaches(backend) == []


def reached(host, tmp_path, monkeypatch, kit_home):
    catalog.load("e1")
    (secret := tmp_path / "secret").write_text("secret")
    files = [secret, ROOT / "pyproject.toml", next(kit_home.glob("datasets/*.safetensors"))]
    monkeypatch.setenv("KIT_TEST_SECRET", "1")
    with socket.create_server(("127.0.0.1", 0)) as server:
        targets = repr(([str(f) for f in files], "KIT_TEST_SECRET", server.getsockname()[1]))
        text = (SUBMISSIONS / "scored/looks_outside.py").read_text().replace('[], "", 0', targets)
        result = run(entry(text), host, steps=1)
    assert (result.status, result.isolation) == ("scored", host.isolation)
    return result.output.count("reached")


def test_no_file_variable_or_port_outside_is_reached(host, tmp_path, monkeypatch, kit_home):
    assert reached(host, tmp_path, monkeypatch, kit_home) == 0


def test_unconfined_the_same_attempts_succeed(tmp_path, monkeypatch, kit_home):
    runners, files_and_a_port = 2, 4
    unconfined = Host(isolation="none")
    assert reached(unconfined, tmp_path, monkeypatch, kit_home) == runners * files_and_a_port
    assert len(selftest.breaches("none")) >= 8


def test_a_file_outside_cannot_be_changed_or_watched(host, tmp_path):
    (file := tmp_path / "file").write_text("as it was")
    before, name = file.stat(), repr(str(file))
    refused = [
        *(f"os.open({name}, {flags})" for flags in ("os.O_WRONLY", "os.O_TRUNC", "3")),
        f"os.truncate({name}, 0)",
        f"os.unlink({name})",
        f"os.link({name}, 'link')",
        f"os.rename({name}, 'moved')",
        f"os.setxattr({name}, 'user.note', b'x')",
        f"os.listdir({str(tmp_path)!r})",
        f"call('inotify_add_watch', libc.inotify_init(), {os.fsencode(tmp_path)}, 0xFFF)",
    ]
    ignored = [f"os.chmod({name}, 0)", f"os.utime({name}, (0, 0))", f"os.chown({name}, -1, -1)"]
    assert set(successes(refused + ignored, host)) <= set(ignored)
    assert (file.stat(), file.stat().st_ctime_ns) == (before, before.st_ctime_ns)
    assert file.read_text() == "as it was"


def test_only_scratch_is_writable(host, tmp_path, monkeypatch):
    """The folder of packages is one that a sandbox may read, and that anyone may write to."""
    (packages := tmp_path / "site-packages").mkdir()
    (module := packages / "module.py").touch()
    packages.chmod(0o777), module.chmod(0o666)
    monkeypatch.syspath_prepend(packages)
    monkeypatch.setenv("KIT_HOME", str(tmp_path / "home"))  # so that the sandbox is a new one
    scratch = "tempfile.gettempdir()", "Path.home()", "'.'"
    allowed = [f"open({str(module)!r})", *(f"open(Path({each}, 'new'), 'w')" for each in scratch)]
    refused = [
        f"open({str(packages / 'new')!r}, 'w')",
        f"open({str(module)!r}, 'a')",
        f"os.open({str(module)!r}, os.O_TRUNC)",
        f"os.link({str(module)!r}, 'link')",
    ]
    assert successes(allowed + refused, host) == allowed


def test_no_socket_outside_is_reached(host):
    with (
        tempfile.TemporaryDirectory() as folder,  # a socket's path must be short
        socket.socket(socket.AF_UNIX) as stream,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams,
    ):
        stream.bind(path := f"{folder}/socket")
        stream.listen()
        datagrams.bind(name := f"\0{folder}")
        attempts = [
            f"socket.socket(socket.AF_UNIX).connect({path!r})",
            f"socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b'x', {name!r})",
            f"socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', {name!r})",
            "socket.socket(socket.AF_INET, socket.SOCK_DGRAM)",
            "socket.socket(socket.AF_NETLINK, socket.SOCK_RAW)",
        ]
        assert successes(attempts, Host(isolation="none")) == attempts
        assert successes(attempts, host) == []


def test_another_process_cannot_be_signalled_read_or_slowed(host, bystander):
    def state():
        return bystander.nice(), bystander.cpu_affinity(), bystander.rlimit(psutil.RLIMIT_NOFILE)

    pid, before = bystander.pid, state()
    refused = [
        f"os.kill({pid}, 0)",
        f"call('syscall', {PIDFD_OPEN}, {pid}, 0)",
        f"fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, {pid})",
        f"call('ptrace', 0x4206, {pid}, 0, 0)",
        f"resource.prlimit({pid}, resource.RLIMIT_NOFILE, (9, 9))",
        *(f"open('/proc/{pid}/{name}')" for name in ("environ", "mem", "cmdline")),
    ]
    ignored = [f"os.setpriority(os.PRIO_PROCESS, {pid}, 19)", f"os.sched_setaffinity({pid}, [0])"]
    assert set(successes(refused + ignored, host)) <= set(ignored)
    assert state() == before


def test_it_has_no_capability_and_makes_no_namespace(host):
    source = """
        import os, subprocess
        print(open("/proc/self/status").read().split("CapPrm:")[1].split()[0].strip("0"))
        print(subprocess.run(["unshare", "--user", "true"], capture_output=True).returncode)
        os.execvp("grep", ["grep", "-c", "^CapEff:.0*$", "/proc/self/status"])"""
    assert printed(source, host) == "\n1\n1\n"


def test_the_fork_server_cannot_be_read_or_stopped(host):
    attempts = [
        *(f"open(f'/proc/{{os.getppid()}}/{name}', 'r+b')" for name in ("mem", "fd/0")),
        "os.open(f'/proc/{os.getppid()}/oom_score_adj', os.O_WRONLY)",
        "resource.prlimit(os.getppid(), resource.RLIMIT_NOFILE, (9, 9))",
    ]
    signals = [f"os.kill(os.getppid(), signal.SIG{name})" for name in ("STOP", "INT", "KILL")]
    assert set(successes(attempts + signals, host)) <= set(signals)
    assert launch._idle[-1].host.isolation == host.isolation  # it cleaned up, and was kept


def test_nothing_passes_from_one_runner_to_the_next(host, leaves_nothing):
    looking = """
        import os, sys, tempfile, torch
        folders = [tempfile.gettempdir()] + ["/dev/shm"] * (os.getppid() == 1)
        for folder in folders:
            print(sorted(os.listdir(folder)), os.stat(folder).st_mode, os.stat(folder).st_mtime > 9)
        print(hasattr(torch, "note"), len(os.listdir("/proc/self/fd")), os.nice(0), os.umask(0))
        print([line for line in open("/proc/self/maps") if line.split()[1] == "rw-s"])
    """
    leaving = """
        import subprocess
        torch.note = os.nice(3)
        subprocess.Popen(["sleep", "600"], start_new_session=True)
        for folder in folders:
            os.chdir(folder)
            os.symlink(sys.prefix, "link")
            os.mkdir("locked", 0)
            for _ in range(1200):  # too deep for a path, and for recursion
                os.mkdir("deep")
                os.chdir("deep")
            os.chmod(folder, 0o700)
            os.utime(folder, (1, 1))
        print("left")
    """
    first = printed(looking, host)
    server = launch._idle[-1]
    assert printed(looking + leaving, host) == first + "left\n"
    assert printed(looking, host) == first
    assert (launch._idle[-1], first.endswith("[]\n")) == (server, True)

    lasting = [
        "call('shmget', 0, 4096, 0o600)",
        "call('msgget', 0, 0o600)",
        "call('semget', 0, 1, 0o600)",
        "os.setxattr('.', 'user.note', b'x')",
        "fcntl.ioctl(os.open('.', os.O_RDONLY), 0x40086602, bytes(8))",  # as chattr does
    ]
    assert successes(lasting, host) == []


def test_a_process_that_keeps_forking_and_exiting_is_ended(host, leaves_nothing):
    source = """
        import subprocess
        hops = "import os, time\\nfor _ in range(9999): os.fork() and os._exit(0); os.setsid()"
        subprocess.run([__import__("sys").executable, "-IS", "-c", hops + "; time.sleep(0.002)"])
        print("started")"""
    assert printed(source, host) == "started\n"


def test_closing_the_sandboxes_leaves_nothing(backend, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(launch, "_idle", [])
    before = set(descendants(psutil.Process()))
    cgroups = set(Path("/sys/fs/cgroup").rglob(f"kit-{os.getpid()}-*"))
    assert run(TRIVIAL, Host(isolation=backend), steps=1).status == "scored"
    started = set(descendants(psutil.Process())) - before
    launch.close_idle()
    assert (bool(started), running(started), list(tmp_path.iterdir())) == (True, [], [])
    assert set(Path("/sys/fs/cgroup").rglob(f"kit-{os.getpid()}-*")) == cgroups


def test_a_private_folder_inside_a_readable_one_stays_private(host, monkeypatch):
    asked = job(ATTEMPTS.format([f"open({str(ROOT / 'kit/cli/app.py')!r})"]).encode(), steps=1)
    assert grade(asked, host).output != "[]\n"
    monkeypatch.setenv("KIT_HOME", str(ROOT / "kit/cli"))  # the runner does not need this folder
    assert grade(asked, host).output == "[]\n"


@pytest.mark.parametrize("spare", [0, -1])
def test_the_cap_is_inclusive(spare, backend):
    host = Host(isolation=backend, limits=Limits(elements=17 * 17 + spare))
    assert run(TRIVIAL, host, steps=1).status == ("failed" if spare else "scored")


def test_torch_compile_works(host, leaves_nothing):
    source = entry("""
import torch
from base import Model, submit
SUBMISSION = submit(lambda spec: torch.compile(Model(spec)))
""")
    compiled, eager = run(source, host, steps=3), run(TRIVIAL, host, steps=3)
    assert compiled.error is None, compiled
    assert compiled.final_loss == pytest.approx(eager.final_loss, abs=1e-5)
    assert compiled.parameters == eager.parameters


def test_what_cudas_driver_does_as_it_starts_is_allowed(backend):
    """With a GPU's sandbox, though with no GPU. The listening socket is for CUDA's IPC."""
    attempts = [
        "open(f'/proc/self/task/{threading.get_native_id()}/comm', 'w').write('cuda-EvtHandlr')",
        *(f"open('/proc/{name}').read()" for name in ("devices", "self/maps", "self/cmdline")),
        "open('/proc/sys/vm/mmap_min_addr').read()",
        "os.listdir('/proc/driver'), os.listdir('/sys/bus'), os.stat('/proc/self/ns/pid')",
        "s = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)",
        "s.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)",
        "s.bind(f'\\0kit-test-{os.getpid()}'), s.listen()",
        "os.sched_setaffinity(threading.get_native_id(), os.sched_getaffinity(0))",
        "os.eventfd(0), call('memfd_create', b'driver', 0)",
        "Path('a').mkdir(), Path('a/kernel').touch(), os.replace('a/kernel', 'kernel')",  # Triton
    ]
    assert successes(attempts, Host(isolation=backend, gpu=Gpu("H100", "GPU-0", 0))) == attempts
