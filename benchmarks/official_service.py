"""Fills the official service's database, or serves it. For the official kit's interpreter.

It is served with its deadline lifted, and evaluates nothing.
"""

import json
import sys
from datetime import UTC, datetime, timedelta
from importlib import import_module
from pathlib import Path
from typing import Any

service: Any = import_module("service.app")


def multiply(db: Any, table: str, rows: int, **changed: str) -> None:
    """Copies of the table's one row, numbered by `n`, with SQL for the columns that differ."""
    names = [column.name for column in db.execute(f"TABLE {table} LIMIT 0").description]
    values = ", ".join(changed.get(name, name) for name in names)
    db.execute(f"INSERT INTO {table} SELECT {values} FROM {table}, generate_series(1, {rows}) n")


def fill(people: int, uploads: int, share: int) -> None:
    """As `contest.fill` does ours. Prints the accounts' keys, the busiest's first."""
    database, identity = service.database, import_module("service.github_oauth").GitHubIdentity
    database.initialize()
    names = [f"entrant-{number}" for number in range(people)]
    made = [database.login_github_user(identity(i, n, n, n)) for i, n in enumerate(names)]
    source = Path("submission.py").read_text()
    _, run, _ = service._queue_submission(
        service.BackgroundTasks(), made[0][0], "submission.py", source, "easy", "e1"
    )
    result = json.loads(Path("result.json").read_text())
    metrics = result.pop("structured_metrics")
    database.mark_succeeded(run, result, "", metrics)
    owner = f"CASE WHEN n % {share} = 0 THEN 1 ELSE 1 + abs(hashint4(n)) % {people} END"
    owners = "{" + ",".join(str(user["id"]) for user, _ in made) + "}"
    uuid = "md5(n::text)::uuid"
    each = {"id": uuid, "created_at": f"now() - interval '1 day' * (30 - 29.0 * n / {uploads})"}
    tier = "CASE WHEN n % 4 = 1 THEN 'hard' ELSE tier END"
    with database._connect() as db:
        multiply(db, "submissions", uploads, **each, user_id=f"('{owners}'::uuid[])[{owner}]")
        multiply(db, "runs", uploads, **each, submission_id=uuid, tier=tier)
        db.commit()
        db.autocommit = True
        db.execute("VACUUM ANALYZE")
    print(json.dumps([key for _, key in made]))


if __name__ == "__main__":
    competition: Any = import_module("service.competition")
    competition.SUBMISSION_DEADLINE = datetime.now(UTC) + timedelta(days=1)
    service.evaluate_run = lambda **_: None
    if sys.argv[1] == "fill":
        fill(*map(int, sys.argv[2:]))
    else:
        import_module("uvicorn").run(service.app, fd=int(sys.argv[2]), log_level="warning")
