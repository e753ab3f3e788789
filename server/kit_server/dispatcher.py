"""Starts slots while runs are waiting, and requeues the runs of a server that has died.

Each server process has one dispatcher. It keeps one slot waiting for each GPU model that the queued
runs need. Dispatchers communicate only through the queue: each records heartbeats for the claims
that its slots hold, and requeues any claim whose count has not changed for MISSES of its own
heartbeats. No clocks are compared, and no heartbeat counts as missed while the database is down.
"""

import threading
from collections import Counter
from contextlib import suppress
from time import monotonic

from kit_server import queue
from kit_server.database import Database, StorageError
from kit_server.engines import Machines
from kit_server.slots import RETRY_SECONDS, Slot
from kit_server.telemetry import log

IDLE_SECONDS = 0.1
BEAT_SECONDS = 2.0
MISSES = 15
STOP_SECONDS = 5


class Dispatcher(threading.Thread):
    def __init__(self, database: Database, machines: Machines) -> None:
        super().__init__()
        self.database, self.machines, self.stopping = database, machines, threading.Event()
        self.slots: list[Slot] = []
        self._seen = Counter[tuple[str, int]]()  # times seen, for each (claim, heartbeat count)

    def run(self) -> None:
        beaten = monotonic()
        while not self.stopping.is_set():
            try:
                self._start_slots()
                if monotonic() - beaten > BEAT_SECONDS:
                    self._beat()
                    beaten = monotonic()
                self.stopping.wait(IDLE_SECONDS)
            except Exception as error:
                trace = not isinstance(error, OSError)
                log.error(
                    "The dispatcher failed, and will retry",
                    extra={"reason": str(error)},
                    exc_info=trace,
                )
                self.stopping.wait(RETRY_SECONDS)
        with suppress(StorageError), self.database.write() as db:
            queue.requeue(db, self._claims())
        deadline = monotonic() + STOP_SECONDS
        for slot in self.slots:
            slot.join(max(0, deadline - monotonic()))

    def _claims(self) -> list[str]:
        return [slot.claim for slot in self.slots if slot.claim]

    def _start_slots(self) -> None:
        with self.database.read() as db:
            wanted = queue.gpus_wanted(db)
        # While the server is stopping, keep the slots that have ended: their runs must be requeued.
        self.slots = [slot for slot in self.slots if slot.is_alive() or self.stopping.is_set()]
        for gpu in wanted - {slot.gpu for slot in self.slots if not slot.claim}:
            self.slots.append(slot := Slot(self.database, self.machines, gpu, self.stopping))
            slot.start()

    def _beat(self) -> None:
        with self.database.write() as db:
            beats = queue.heartbeat(db, self._claims())
            seen = Counter({pair: self._seen[pair] + 1 for pair in beats.items()})
            if missing := [claim for (claim, _), times in seen.items() if times > MISSES]:
                queue.requeue(db, missing)
                log.warning("Requeued the runs of a silent server", extra={"runs": len(missing)})
        self._seen = seen
