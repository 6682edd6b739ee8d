"""`it` is an installation with the backends `east` (atomic) and `west` (not), and no resources."""

from contextlib import closing

import pytest

from tests.simulation.installation import Installation, scratch_installation


@pytest.fixture(scope="module")
def _installation():
    with scratch_installation() as installation:
        yield installation


@pytest.fixture
def it(_installation):
    _installation.reset()
    return _installation


@pytest.fixture
def stored(database_url, tmp_path):
    """The same, on each kind of database."""
    with closing(Installation(tmp_path / "manifests", database_url)) as installation:
        yield installation
