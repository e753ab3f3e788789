"""Names that look alike, approvals that follow a file, spare attempts, sign-outs and GPUs; the
contest's details, reasons for bans, receipts of forms, and Hard's practice twins."""

import sqlalchemy as sa
from alembic import op

from kit_server.names import skeleton
from kit_server.seasons import bundled_twins

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    _add_skeletons()
    _add_attempts()
    _add_approvals()
    _add_website()
    _add_twins()
    op.create_table(
        "gpus",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("on_ray", sa.Boolean(), nullable=False),
        sa.Column("seen_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_gpus")),
    )


def _add_website() -> None:
    """Reasons for earlier bans stay in the audit log: they were not written for the banned."""
    for name in ("name", "contact", "install"):
        op.add_column("contest", sa.Column(name, sa.String(), nullable=False, server_default=""))
    op.add_column("users", sa.Column("ban_reason", sa.String(), nullable=False, server_default=""))
    op.create_table(
        "receipts",
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("content", sa.LargeBinary()),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name=op.f("pk_receipts")),
    )
    op.create_index(op.f("ix_receipts_created_at"), "receipts", ["created_at"])


def _add_twins() -> None:
    """To each season that has no dataset of the same name."""
    if not op.get_bind().scalar(sa.text("SELECT count(*) FROM seasons")):
        return
    insert = sa.text(
        "INSERT INTO recipes (season_id, name, tier, content) "
        "SELECT id, :name, :tier, :content FROM seasons "
        "WHERE id NOT IN (SELECT season_id FROM recipes WHERE name = :name) ORDER BY id"
    ).bindparams(sa.bindparam("name", type_=sa.String), sa.bindparam("content", type_=sa.JSON))
    for name, twin in bundled_twins().items():
        content = twin.model_dump(exclude_unset=True)
        op.get_bind().execute(insert, {"name": name, "tier": twin.tier, "content": content})


def _add_attempts() -> None:
    op.add_column("users", sa.Column("sign_outs", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("submissions", sa.Column("refunded_in", sa.Integer()))
    for name in ("spare", "forced"):
        op.add_column(
            "submissions", sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false())
        )


def _add_skeletons() -> None:
    """The index is not unique, since accounts that already look alike must keep working."""
    op.add_column("users", sa.Column("skeleton", sa.String(), nullable=False, server_default=""))
    users = op.get_bind().execute(sa.text("SELECT id, name FROM users"))
    if rows := [{"id": number, "skeleton": skeleton(name)} for number, name in users]:
        op.get_bind().execute(sa.text("UPDATE users SET skeleton = :skeleton WHERE id = :id"), rows)
    op.create_index(op.f("ix_users_skeleton"), "users", ["skeleton"])


def _add_approvals() -> None:
    """Any finding used to end an approval, so an entry that is approved has had none since."""
    op.add_column(
        "runs", sa.Column("approved", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.execute(
        "UPDATE runs SET approved = TRUE WHERE state = 'done' AND id >= ("
        "SELECT own.id FROM runs own JOIN submissions ON submissions.id = own.submission_id "
        "WHERE own.submission_id = runs.submission_id AND own.stands "
        "AND review = 'approved' AND status = 'scored')"
    )
