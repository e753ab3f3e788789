"""Runs the web server and the dispatcher, in one process."""

import gc
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from types import FrameType

import uvicorn
from filelock import FileLock, Timeout

from kit.errors import UsageError
from kit_server import accounts, backups, gpus, queue, telemetry
from kit_server.contest import open_contest
from kit_server.database import Database
from kit_server.dispatcher import Dispatcher
from kit_server.engines import Machines, OnRay, ThisMachine
from kit_server.sqlite import SQLite
from kit_server.web.app import create_app
from kit_server.web.connections import HEAD_SECONDS, Connection, raise_open_file_limit
from kit_server.web.site import Options

_NO_ORGANISER = """
It has no organiser yet. To become one, run this here with the same environment,
then sign in with the key that it prints:

    kit admin user add YOUR_NAME --organiser
"""


class _Server(uvicorn.Server):
    stopping: threading.Event

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Stops the dispatcher at once, and then the web server.

        A service manager may signal the sandboxes too, and their deaths must not be stored as
        results.
        """
        self.stopping.set()
        super().handle_exit(sig, frame)


def _machines(database: Database, ray: str | None, cpu: bool) -> Machines:
    if not ray:
        return ThisMachine.find(database.folder, cpu=cpu)
    from kit.jobs.cluster import Cluster

    return OnRay(Cluster(ray), cpu)


def _lock_sole_server(database: SQLite) -> AbstractContextManager[object]:
    """Takes the lock that allows one server for each SQLite contest, and requeues interrupted runs.

    No other server can be alive, so there is no need to wait for missed heartbeats.
    """
    try:
        lock = FileLock(database.folder / "serve.lock").acquire(timeout=2)
    except Timeout:
        fault = f"another `kit serve` is running on {database.place}; several need PostgreSQL"
        raise UsageError(fault) from None
    with database.write() as db:
        queue.requeue(db)
    return lock


def _url(address: str, port: int) -> str:
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"


def serve(
    address: str,
    port: int,
    options: Options,
    say: Callable[[str], None],
    *,
    ray: str | None,
    cpu: bool,
    metrics: tuple[str, int] | None,
) -> None:
    raise_open_file_limit()
    database = open_contest()
    backups.remove_leftovers(database)
    machines = _machines(database, ray, cpu)
    lock = _lock_sole_server(database) if isinstance(database, SQLite) else nullcontext()
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with lock, socket.create_server((address, port), family=family, backlog=2048) as listener:
        config = uvicorn.Config(
            create_app(database, options),
            http=Connection,
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=int(HEAD_SECONDS),  # httpx reuses a connection for up to 5 s
            timeout_graceful_shutdown=5,
        )
        telemetry.start_logging()
        gc.freeze()  # a full collection of every imported object would stall all requests
        sys.setswitchinterval(0.001)  # with the default, one busy thread would stall them too

        said = [f"Serving on {_url(address, listener.getsockname()[1])}"]
        if metrics:
            taken = telemetry.serve_metrics(database, *metrics)
            said.append(f"Metrics are on {_url(metrics[0], taken)}/metrics")
        said += [f"Grading on {machines}", f"The contest is kept in {database.place}"]
        gpus.report(database, machines)
        with database.read() as db:
            said += [f"Warning: {warning}" for warning in gpus.warnings(db)]
            say("\n".join(said if accounts.has_organiser(db) else [*said, _NO_ORGANISER]))
        server, dispatcher = _Server(config), Dispatcher(database, machines)
        server.stopping = dispatcher.stopping
        dispatcher.start()
        reporting = database, machines, dispatcher.stopping
        threading.Thread(target=gpus.keep_reporting, args=reporting, daemon=True).start()
        try:
            server.run([listener])
        finally:
            dispatcher.stopping.set()
            dispatcher.join()
