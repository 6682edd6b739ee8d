"""Postgres as people really set it up."""

from contextlib import closing

import pytest

from reconciler.model.errors import StoreError
from reconciler.model.history import Event
from reconciler.store import history, schema
from reconciler.store.database import Database
from reconciler.store.state import StateStore
from testbed.server import HOST, free_port


def stores_text(url):
    event = Event(1, "DnsRecord/bücher", "dns", "failed", "größer")
    with closing(Database(url)) as database:
        schema.migrate(database)
        with StateStore(database, "me").editing() as (_, edits):
            edits.events.append(event)
        return history.recent_events(database, "me", (), 5) == [event]


def test_a_database_without_an_encoding(postgres):
    postgres.execute("CREATE DATABASE plain ENCODING 'SQL_ASCII' TEMPLATE template0")
    assert stores_text(postgres.url("plain"))
    postgres.drop_database(postgres.url("plain"))


def test_of_several_hosts_the_one_that_answers_is_used(postgres_url):
    url = postgres_url.replace("@", f":hunter2@{HOST}:{free_port()},")
    assert stores_text(url)
    with closing(Database(url)) as database, closing(Database(database.public_url)) as again:
        assert schema.exists(again)
        assert "hunter2" not in database.name + database.public_url


def test_no_part_of_a_password_is_taken_for_hosts():
    with closing(Database("postgresql://me:1,2?hunter2@db/state")) as database:
        assert database.public_url == "postgresql://me@db/state"


def test_a_connection_that_is_stuck_in_a_batch_is_replaced_with_no_traceback(postgres_url, caplog):
    def write_while_stuck():
        with database.writing() as connection:
            # The driver is left so when a server's last words come before the end of the stream.
            connection.connection.driver_connection.pgconn.enter_pipeline_mode()
            connection.exec_driver_sql("SELECT 1")

    with closing(Database(postgres_url)) as database:
        with pytest.raises(StoreError, match="pipeline mode"):
            write_while_stuck()
        schema.migrate(database)
        assert schema.exists(database)
    assert [record.message for record in caplog.records if record.exc_info] == []
