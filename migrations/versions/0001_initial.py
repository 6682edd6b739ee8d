"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _key(name: str) -> sa.Column[str]:
    return sa.Column(name, sa.Text, primary_key=True)


def _text(name: str, default: str | None = None) -> sa.Column[str]:
    return sa.Column(name, sa.Text, nullable=False, server_default=default)


def upgrade() -> None:
    op.create_table("settings", _key("name"), _text("value"))
    op.create_table(
        "owners",
        _key("owner"),
        sa.Column("epoch", sa.BigInteger, nullable=False, server_default="0"),
        _text("holder", ""),
        _text("role", ""),
        sa.Column("expires_at", sa.Double, nullable=False, server_default="0"),
        sa.Column("changes", sa.BigInteger, nullable=False, server_default="0"),
        _text("revision", ""),
        sa.Column("revision_at", sa.Double, nullable=False, server_default="0"),
        _text("pauses", "[]"),
    )
    op.create_table(
        "scopes",
        _key("owner"),
        _key("id"),
        _text("place"),
        _text("data"),
        sa.UniqueConstraint("owner", "place", name="one_scope_per_place"),
    )
    op.create_table(
        "objects",
        _key("owner"),
        _key("scope"),
        _key("key"),
        _text("address"),
        sa.Column("is_current", sa.Boolean, nullable=False),
        _text("data"),
        sa.ForeignKeyConstraint(
            ["owner", "scope"],
            ["scopes.owner", "scopes.id"],
            name="objects_lie_in_a_scope",
            deferrable=True,
            initially="DEFERRED",
        ),
        sqlite_with_rowid=False,
    )
    op.create_index(
        "one_current_object_per_address",
        "objects",
        ["owner", "address"],
        unique=True,
        sqlite_where=sa.text("is_current"),
        postgresql_where=sa.text("is_current"),
    )
    op.create_table("entries", _key("owner"), _key("id"), _text("data"), sqlite_with_rowid=False)
    op.create_table("backends", _key("owner"), _key("id"), _text("data"))
    op.create_table(
        "history",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        _text("owner"),
        sa.Column("at", sa.Double, nullable=False),
        *map(_text, ("address", "parent", "backend", "event", "message")),
    )
    op.create_index("history_by_owner", "history", ["owner", "id"])
