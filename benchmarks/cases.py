"""What is timed: every command and route. tests/test_benchmarks.py fails if one is missing.

A command is a module and its arguments. A request is a method, a path and its fields. A `$WORD` is
filled in by the scene's method of that name, which may prepare something, before the clock starts.
"""

from dataclasses import KW_ONLY, dataclass


@dataclass(frozen=True)
class Case:
    ours: str
    official: str = ""
    _: KW_ONLY
    more: str = ""  # words of ours that the table leaves out
    note: str = ""
    before: str = ""  # a method of the scene
    once: bool = False


WORKBENCH = [
    Case("kit --help", "client.cli --help"),
    Case("kit new", more="-o $NEW.py"),
    Case("kit doctor"),
    Case("kit data list"),
    Case("kit data build $DATASET", "data.squaring_mod $RECIPE", before="uncache"),
    Case("kit data export $DATASET", "data.squaring_mod $RECIPE", more="$NEW", before="uncache"),
    Case("kit data audit $DATASET"),
    Case("kit check $FILE --static", "client.cli validate $FILE"),
    Case("kit check $FILE", more="--dataset $DATASET"),
    Case("kit grade $FILE --steps 1", more="--dataset $DATASET"),
    Case(
        "kit grade $TRIVIAL --steps 1 --no-checks",
        "benchmark.runner $ONE_STEP",
        more="--dataset $DATASET",
    ),
    Case("kit rescore 1"),
    Case(
        "kit sweep digit_step --steps 20",
        more="--set WIDTH=32,64 --seeds $SIZE --threads 1 --fresh -o $NEW.py",
        note="2 or 20 trials",
    ),
    Case("kit runs"),
    Case("kit runs --best"),
    Case("kit runs --json"),
    Case("kit runs --csv"),
    Case("kit runs show 1"),
    Case("kit runs source 1"),
    Case("kit runs compare 1 2"),
    Case("kit report 1"),
    Case("kit report 1 2 --png charts"),
]

_UPLOAD = "file=$FILE tier=easy dataset=e1"
_SEASON = "number=$SEASON seconds=60 seconds=600 seconds=3600 daily=60 daily=6 daily=1"

ROUTES = [
    Case("GET /", "GET /"),
    Case("GET /", "GET /", note="after the board changes", before="change_board"),
    Case("GET /best.svg", note="first drawn", once=True),
    Case("GET /rules", "GET /problem"),
    Case("GET /start"),
    Case("GET /starter"),
    Case("GET /starter/model.py"),
    Case("GET /manual"),
    Case("GET /manual/contract"),
    Case("GET /static/style.css", "GET /static/style.css"),
    Case("GET /healthz", "GET /healthz"),
    Case("GET /openapi.json", "GET /openapi.json"),
    Case("GET /api/leaderboard", "GET /api/leaderboard"),
    Case("GET /api/tiers", "GET /api/tiers"),
    Case("GET /api/me", "GET /api/me"),
    Case("GET /api/submissions", "GET /api/submissions"),
    Case("GET /api/submissions?active=false", "GET /api/submissions?active=false"),
    Case("GET /api/submissions/$ID", "GET /api/submissions/$ID"),
    Case("GET /api/submissions/$ID/metrics", "GET /api/submissions/$ID/metrics"),
    Case("POST /api/submissions", f"POST /api/submissions {_UPLOAD}", more=_UPLOAD, before="swap"),
    Case("POST /api/submissions/$QUEUED/cancel"),
    Case("POST /api/accounts", more="name=$NEW"),
    Case("POST /api/me/key", before="swap"),
    Case("GET /login", "GET /register"),
    Case("POST /login", more="key=$KEY"),
    Case("POST /logout"),
    Case("POST /register", more="name=$NEW"),
    Case("GET /auth/github", "GET /auth/github"),
    Case("GET /auth/github/callback?$ANSWER"),
    Case("GET /account"),
    Case("GET /account/key"),
    Case("GET /keys/$TICKET"),
    Case("POST /account/key", before="swap"),
    Case("GET /submit", "GET /submit"),
    Case("POST /submit", f"POST /submit {_UPLOAD} api_key=$KEY", more=_UPLOAD, before="swap"),
    Case("GET /runs"),
    Case("GET /runs/$ID", "GET /submissions/$ID"),
    Case("GET /runs/$ID/source"),
    Case("GET /runs/$ID/loss.svg", note="first drawn", once=True),
    Case("GET /runs/$ID/ladders.svg", note="first drawn", once=True),
    Case("POST /runs/$QUEUED/cancel"),
    Case("GET /admin"),
    Case("GET /admin/runs"),
    Case("GET /admin/runs?page=$LAST"),
    Case("GET /admin/runs?status=failed&tier=hard"),
    Case("GET /admin/runs?name=entrant-0"),
    Case("GET /admin/runs?search=nothing"),
    Case("GET /admin/runs?ranked=true"),
    Case("POST /admin/runs/$ANY action=approve"),
    Case("GET /admin/people"),
    Case("POST /admin/people", more="name=$NEW"),
    Case("POST /admin/people/change action=ban", more="name=$NAME reason=why"),
    Case("GET /admin/people/key?name=entrant-0"),
    Case("POST /admin/people/key", more="name=$NAME"),
    Case("GET /admin/details"),
    Case("POST /admin/details", more="name=$NEW"),
    Case("POST /admin/credits/$CREDIT/withdraw"),
    Case("GET /admin/audit"),
    Case("GET /admin/data"),
    Case("GET /admin/export/submissions.csv"),
    Case("GET /admin/export/submissions.json"),
    Case("GET /admin/export/leaderboard.csv"),
    Case("GET /admin/season"),
    Case("POST /admin/season save=settings", more=_SEASON),
    Case("POST /admin/season save=reset", more=f"{_SEASON} reason=why", before="undo"),
    Case("POST /admin/season/undo", more="number=$SEASON", before="reset"),
    Case("POST /admin/backups"),
    Case("GET /admin/backups/$BACKUP"),
    Case("POST /admin/restore", more="name=$BACKUP"),
    Case("POST /admin/restore/file", more="backup=$EMPTY", note="of an empty contest", once=True),
]

CONTEST = [
    Case("kit serve", "uvicorn", note="until it answers", once=True),
    Case("kit login", "client.cli whoami $SERVER"),
    Case(
        "kit submit $FILE",
        "client.cli submit $FILE --tier easy --dataset e1 $SERVER",
        more="--dataset e1",
        before="swap",
    ),
    Case("kit status", "client.cli jobs $SERVER"),
    Case("kit status --all", "client.cli jobs --all $SERVER"),
    Case("kit status $ID", "client.cli status $ID $SERVER"),
    Case("kit cancel $QUEUED"),
    Case("kit leaderboard --limit 20", "client.cli leaderboard $SERVER"),
    Case("kit leaderboard", "client.cli leaderboard --limit 9999 $SERVER"),
    Case("kit admin user add $NEW"),
    Case("kit admin user list", "service.admin users"),
    Case("kit admin user rotate $NAME"),
    Case("kit admin user ban $NAME", "service.admin ban $NAME", more="--reason why"),
    Case("kit admin user unban $BANNED", "service.admin unban $BANNED"),
    Case("kit admin user promote $NAME"),
    Case("kit admin user demote $ORGANISER"),
    Case("kit admin credit add $NAME", more="thanks"),
    Case("kit admin credit list"),
    Case("kit admin credit withdraw $CREDIT"),
    Case("kit admin review"),
    Case("kit admin runs"),
    Case("kit admin show $ID"),
    *(Case(f"kit admin {act} $ANY") for act in ("approve", "refund", "recheck", "regrade")),
    Case("kit admin overrule $ANY"),
    Case("kit admin disqualify $ANY", more="--reason why"),
    Case("kit admin cancel $QUEUED"),
    Case("kit admin details --contact $NEW"),
    Case("kit admin audit"),
    Case("kit admin export"),
    Case("kit admin season show"),
    Case("kit admin season set --daily easy=50"),
    Case("kit admin season key"),
    Case("kit admin season reset", more="--reason why --yes", before="undo"),
    Case("kit admin season reset --carry-over", more="--reason why --yes", before="undo"),
    Case("kit admin season undo", more="--yes", before="reset"),
    Case("kit admin backup"),
    Case("kit admin restore", more="server/backups/$BACKUP --yes"),
]
