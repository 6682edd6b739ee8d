from contextlib import closing

import pytest

from reconciler.store.database import Database
from reconciler.store.schema import migrate


@pytest.fixture
def database(database_url):
    with closing(Database(database_url)) as opened:
        migrate(opened)
        yield opened
