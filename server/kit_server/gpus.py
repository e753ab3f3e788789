"""Tracks the servers' GPUs, to warn organisers who require a model that no server has.

`kit admin` may run on another machine, so each server records its GPUs in the database. A missing
model is only a warning, because a cluster may add such a node later.
"""

import logging
import threading
from datetime import timedelta
from typing import TYPE_CHECKING

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from kit.errors import UsageError
from kit_server import queue, seasons
from kit_server.database import Database
from kit_server.tables import SeenGpu, now

if TYPE_CHECKING:  # importing the judge would slow `kit admin season`
    from kit_server.engines import Machines

REPORT_SECONDS = 60
FORGOTTEN = timedelta(minutes=5)  # a GPU that no server reports for this long is dropped

log = logging.getLogger("kit.server")


def report(database: Database, machines: "Machines") -> None:
    names = machines.gpus() or {""}
    with database.write() as db:
        db.execute(delete(SeenGpu).where(SeenGpu.seen_at < now() - FORGOTTEN))
        for name in names:
            db.merge(SeenGpu(name=name, on_ray=machines.on_ray, seen_at=now()))


def keep_reporting(database: Database, machines: "Machines", stopping: threading.Event) -> None:
    while not stopping.wait(REPORT_SECONDS):
        try:
            report(database, machines)
        except (OSError, UsageError) as error:
            log.warning("The GPUs could not be listed", extra={"reason": str(error)})


def warnings(db: Session) -> list[str]:
    """Warns of each GPU model that the season or a queued run needs, and no server has."""
    required, said = seasons.current(db).gpu, []
    seen = list(db.scalars(select(SeenGpu).order_by(SeenGpu.name)))
    for model in sorted({required, *queue.gpus_wanted(db)} - {""}):
        if any(_is_a(gpu, model) for gpu in seen):
            continue
        found = ", ".join(gpu.name for gpu in seen if gpu.name) or "no GPU of a known model"
        fault = f"No machine has a GPU of the model {model}: the servers last reported {found}."
        if not seen:
            fault = f"No server has reported its GPUs yet, so there may be no {model}."
        remedy = "This season's runs wait until there is one, or you change the GPU model."
        if model != required:
            remedy = "Runs of another season wait until there is one, or you cancel them."
        said.append(f"{fault} {remedy}")
    return said


def _is_a(gpu: SeenGpu, model: str) -> bool:
    """Returns whether the GPU is this model: by its whole label on Ray, or else by its name's
    words.
    """
    from kit.judge.gpu import Gpu

    return gpu.name.lower() == model.lower() if gpu.on_ray else Gpu(gpu.name, "", None).is_a(model)
