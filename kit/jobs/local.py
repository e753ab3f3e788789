"""A lease on this machine. Jobs run in a child process, which ends when its parent does.

Parent and child exchange pickles over the child's stdin and stdout. `multiprocessing` is not used
because it imports the user's main script again, which would run a script's sweep twice.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Collection, Generator
from queue import Empty, SimpleQueue
from time import monotonic
from typing import IO, TYPE_CHECKING, Any, Self, cast

from kit.errors import GraderDied, UsageError
from kit.jobs import BEAT_SECONDS
from kit.judge import launch
from kit.judge.launch import Host

if TYPE_CHECKING:
    from kit.judge.progress import Progress

SILENCE_SECONDS = 120.0  # a process that is silent for this long is treated as stuck
CLEANUP_SECONDS = 3
_Message = tuple[str, Any]  # "progress", "value", "error" or "lost", and its payload


class LocalLease:
    def __init__(self, host: Host, cpus: Collection[int] = ()) -> None:
        """Prepares a lease that uses only `cpus`, if given. The first call starts its process."""
        self.host, self.cpus = host, cpus
        self.process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def call[T](
        self, function: Callable[..., T], *arguments: object
    ) -> Generator["Progress | None", None, T]:
        kind, content = "progress", None
        try:
            self._send(function, arguments)
            heard = monotonic()
            while kind == "progress":
                try:
                    (kind, content), heard = self._inbox.get(timeout=2 * BEAT_SECONDS), monotonic()
                except Empty:
                    content = None
                if monotonic() - heard > SILENCE_SECONDS:
                    raise GraderDied("The grader stopped answering.")
                if kind == "progress":
                    yield content
        finally:
            if kind not in ("value", "error"):
                self._stop()
        if kind == "lost":
            raise GraderDied("The grader was killed.")
        if kind == "error":
            raise cast(Exception, content)
        return cast(T, content)

    def _send(self, *job: object) -> None:
        messages: list[object] = [job]
        if not self.process:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                start_new_session=True,  # Ctrl-C is for the parent, which decides what to stop
            )
            self._inbox = SimpleQueue[_Message]()
            listening = self.process.stdout, self._inbox
            threading.Thread(target=_listen, args=listening, daemon=True).start()
            messages.insert(0, (self.host, self.cpus))
        assert self.process.stdin
        with contextlib.suppress(OSError):  # the child has died, which `_listen` will report
            for message in messages:
                _write(self.process.stdin, message)

    def _stop(self) -> None:
        if process := self.process:
            self.process = None
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(CLEANUP_SECONDS)
            process.kill()
            process.wait()
            with contextlib.suppress(OSError):
                cast(IO[bytes], process.stdin).close()


def _write(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def _listen(pipe: IO[bytes], inbox: SimpleQueue[_Message]) -> None:
    try:
        with pipe, contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                inbox.put(pickle.load(pipe))
    finally:
        inbox.put(("lost", None))


def _serve(jobs: IO[bytes], answers: IO[bytes]) -> None:
    host, cpus = pickle.load(jobs)
    if cpus:
        os.sched_setaffinity(0, cpus)
    with contextlib.suppress(UsageError):  # the first job will raise the same error
        launch.warm_up(host)  # a sandbox starts while this process imports the judge
    while True:
        function, arguments = pickle.load(jobs)
        _run(function, arguments, host, answers)
        del arguments  # they may hold Hard's key


def _run(
    function: Callable[..., object], arguments: tuple[object, ...], host: Host, answers: IO[bytes]
) -> None:
    from kit.judge.progress import Recorder

    recorder, finished = Recorder(), threading.Event()

    def beat() -> None:
        try:
            while not finished.wait(BEAT_SECONDS):
                _write(answers, ("progress", recorder.progress))
        except OSError:  # the parent has gone
            os.kill(os.getpid(), signal.SIGTERM)

    (beating := threading.Thread(target=beat, daemon=True)).start()
    try:
        answer = "value", function(*arguments, host, recorder.on_event)
    except Exception as error:
        answer = "error", _picklable(error)
    finished.set()
    beating.join()
    _write(answers, ("progress", recorder.progress))
    _write(answers, answer)


def _picklable(error: Exception) -> Exception:
    """Returns an exception that survives pickling, with a note of where it was raised."""
    place = "".join(traceback.format_tb(error.__traceback__))
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    if not isinstance(error, UsageError):
        error.add_note(place)
    return error


def _main() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # unwinding cleans up the sandboxes
    with contextlib.suppress(EOFError, BrokenPipeError, SystemExit):
        _serve(sys.stdin.buffer, answers)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    launch.close_idle()
    os._exit(0)


if __name__ == "__main__":
    _main()
