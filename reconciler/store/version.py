"""Which versions of the schema this release reads."""

from reconciler.model.errors import StoreVersionError

# The newest migration. Knowing it here spares every command the import of Alembic.
HEAD = "0003"


def readable(version: str | None, database: str) -> str | None:
    """Return the stored version, or raise if it is from a newer release."""
    if version is not None and not (len(version) == len(HEAD) and "0001" <= version <= HEAD):
        raise StoreVersionError(
            f"database {database} has schema {version}, which is from a newer release or "
            f"another program; this release reads up to {HEAD}, so upgrade reconciler"
        )
    return version
