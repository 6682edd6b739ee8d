"""Many rows in one call, straight to the driver: preparing each value costs more than the SQL."""

from collections.abc import Iterable, Sequence

from sqlalchemy import Connection, Table

_IDS_PER_STATEMENT = 2000


def insert_many(
    connection: Connection, table: Table, columns: str, rows: Sequence[tuple[object, ...]]
) -> None:
    if rows:
        values = ", ".join([_placeholder(connection)] * len(rows[0]))
        connection.exec_driver_sql(
            f"INSERT INTO {table.name} ({columns}) VALUES ({values})", [*rows]
        )


def delete_many(
    connection: Connection, table: Table, column: str, ids: Iterable[str], **equal: str
) -> None:
    mark, listed = _placeholder(connection), list(ids)
    where = " AND ".join(f"{name} = {mark}" for name in equal)
    for start in range(0, len(listed), _IDS_PER_STATEMENT):
        some = listed[start : start + _IDS_PER_STATEMENT]
        among = f"{column} IN ({', '.join([mark] * len(some))})"
        connection.exec_driver_sql(
            f"DELETE FROM {table.name} WHERE {where} AND {among}", (*equal.values(), *some)
        )


def _placeholder(connection: Connection) -> str:
    return "?" if connection.dialect.paramstyle == "qmark" else "%s"
