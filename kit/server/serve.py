"""Runs the web server and the grading slots, in one process."""

import gc
import logging
import socket
import sys
import threading
from collections.abc import Callable
from functools import partial
from types import FrameType

import uvicorn
from filelock import FileLock, Timeout

from kit.errors import UsageError
from kit.judge import bubblewrap
from kit.judge.gpu import Gpu, visible_gpus
from kit.judge.hosts import shared
from kit.judge.launch import Host
from kit.server import accounts, grader, queue
from kit.server.contest import open_contest
from kit.server.slots import Slot
from kit.server.web.app import create_app
from kit.server.web.site import Options


class _Server(uvicorn.Server):
    stopping: threading.Event

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """A service manager may signal the sandboxes too, and their deaths are no result."""
        self.stopping.set()
        super().handle_exit(sig, frame)


def hosts(gpus: list[Gpu]) -> list[Host]:
    """One for each GPU, or one in all."""
    return shared(Host(isolation="bubblewrap"), gpus or [None])


def serve(address: str, port: int, options: Options, say: Callable[[str], None]) -> None:
    if obstacle := bubblewrap.obstacle():
        raise UsageError(f"the server never grades without the sandbox, and {obstacle}")
    database = open_contest()
    try:
        lock = FileLock(database.path.with_name("serve.lock")).acquire(timeout=2)
    except Timeout:
        raise UsageError(f"another `kit serve` is running on {database.path.parent}") from None
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with lock, socket.create_server((address, port), family=family, backlog=2048) as listener:
        with database.write() as db:
            queue.put_back(db)
            has_organiser = accounts.has_organiser(db)
        machines, stopping = hosts(visible_gpus()), threading.Event()
        slots = [Slot(database, partial(grader.in_subprocess, host), stopping) for host in machines]
        config = uvicorn.Config(
            create_app(database, options),
            http="h11",  # the other parser takes headers of any length
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=5,
        )
        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
        logging.getLogger("kit.server").setLevel(logging.INFO)
        gc.freeze()  # a full collection of all that was imported would stall every request
        sys.setswitchinterval(0.001)  # and so would one busy thread, at each turn it gives up

        shown = f"[{address}]" if ":" in address else address
        say(f"Serving on http://{shown}:{listener.getsockname()[1]}")
        say(f"Grading on {', '.join(h.gpu.name if h.gpu else 'the CPU' for h in machines)}")
        say(f"The contest is kept in {database.path.parent}")
        if not has_organiser:
            say("\nIt has no organiser yet. To become one, run this here with the same KIT_HOME,")
            say("then sign in with the key that it prints:\n")
            say("    kit admin user add YOUR_NAME --organiser\n")
        server = _Server(config)
        server.stopping = stopping
        try:
            for slot in slots:
                slot.start()
            server.run([listener])
        finally:
            stopping.set()
            for slot in filter(Slot.is_alive, slots):
                slot.join()
