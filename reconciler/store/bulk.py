"""Many rows in one call."""

from collections.abc import Sequence

from sqlalchemy import Connection, Table


def insert_many(
    connection: Connection, table: Table, columns: str, rows: Sequence[tuple[object, ...]]
) -> None:
    """Straight to the driver: preparing each row's parameters would cost more than the insert."""
    if rows:
        placeholder = "?" if connection.dialect.paramstyle == "qmark" else "%s"
        values = ", ".join([placeholder] * len(rows[0]))
        connection.exec_driver_sql(
            f"INSERT INTO {table.name} ({columns}) VALUES ({values})", [*rows]
        )
