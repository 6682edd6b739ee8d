"""The schema. Columns carry identity and constraints; `data` is a class of `model/` as JSON."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKeyConstraint,
    Index,
    Integer,
    MetaData,
    PrimaryKeyConstraint,
    String,
    Table,
    Text,
    UniqueConstraint,
    event,
)

metadata = MetaData()

version = Table(
    "alembic_version",
    metadata,
    Column("version_num", String(32), nullable=False),
    PrimaryKeyConstraint("version_num", name="alembic_version_pkc"),
)

settings = Table(
    "settings",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

owners = Table(
    "owners",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("epoch", BigInteger, nullable=False, server_default="0"),
    Column("holder", Text, nullable=False, server_default=""),
    Column("role", Text, nullable=False, server_default=""),
    Column("expires_at", Double, nullable=False, server_default="0"),
    Column("changes", BigInteger, nullable=False, server_default="0"),
    Column("revision", Text, nullable=False, server_default=""),
    Column("revision_at", Double, nullable=False, server_default="0"),
    Column("pauses", Text, nullable=False, server_default="[]"),
)

scopes = Table(
    "scopes",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("place", Text, nullable=False),
    Column("data", Text, nullable=False),
    UniqueConstraint("owner", "place", name="one_scope_per_place"),
)

objects = Table(
    "objects",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("scope", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("address", Text, nullable=False),
    Column("is_current", Boolean, nullable=False),
    Column("data", Text, nullable=False),
    ForeignKeyConstraint(
        ["owner", "scope"],
        ["scopes.owner", "scopes.id"],
        name="objects_lie_in_a_scope",
        deferrable=True,
        initially="DEFERRED",
    ),
    sqlite_with_rowid=False,
)

entries = Table(
    "entries",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("data", Text, nullable=False),
    sqlite_with_rowid=False,
)

backends = Table(
    "backends",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("data", Text, nullable=False),
)

history = Table(
    "history",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("owner", Text, nullable=False),
    Column("at", Double, nullable=False),
    Column("address", Text, nullable=False),
    Column("parent", Text, nullable=False),
    Column("backend", Text, nullable=False),
    Column("event", Text, nullable=False),
    Column("message", Text, nullable=False),
    Column("diff", Text, nullable=False, server_default=""),
    Column("revision", Text, nullable=False, server_default=""),
    Column("losses", Text, nullable=False, server_default=""),
    Column("author", Text, nullable=False, server_default=""),
    Column("subject", Text, nullable=False, server_default=""),
    Column("actor", Text, nullable=False, server_default=""),
    Column("incident", BigInteger, nullable=False, server_default="0"),
    Index("history_by_owner", "owner", "id"),
    Index("history_by_incident", "owner", "incident", "event", "id"),
    Index("history_by_address", "owner", "address", "id"),
)

deployments = Table(
    "deployments",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("number", BigInteger, primary_key=True),
    Column("enforced", Boolean, nullable=False),
    Column("commits", Text, nullable=False),
    Column("data", Text, nullable=False),
)

commands = Table(
    "commands",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("change", BigInteger, primary_key=True),
    Column("data", Text, nullable=False),
)


def _create_with(table: Table, index: str) -> None:
    """As SQL, since an Index with a condition would load the dialects of both databases."""
    event.listen(
        table,
        "after_create",
        lambda _, connection, **__: connection.exec_driver_sql(f"CREATE {index}"),
    )


_create_with(
    objects,
    "UNIQUE INDEX one_current_object_per_address ON objects (owner, address) WHERE is_current",
)
_create_with(history, "INDEX history_by_parent ON history (owner, parent, id) WHERE parent <> ''")
_create_with(history, "INDEX history_of_pauses ON history (owner, id) WHERE backend = ''")
