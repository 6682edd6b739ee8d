"""An apply and an outage of the database."""

import pytest

from reconciler.model.errors import StoreError
from reconciler.model.secrets import Secrets
from reconciler.providers import Action, BackendError, Context
from reconciler.providers.opentofu.journal import ATTEMPT, LOCKS, Journal
from reconciler.providers.opentofu.masking import Masker
from reconciler.providers.opentofu.survey import Instance


@pytest.mark.anyio
async def test_tofu_is_not_started_off_the_record_and_its_end_needs_no_database():
    staged = {}

    async def remember(scope, memos):
        staged.update(memos)
        raise StoreError("the database is down")

    journal = Journal("prod", Context("test", remember=remember), {}, Masker(Secrets()))
    with pytest.raises(BackendError, match="is down"):
        await journal.launching([Instance("a.b", "a.b", Action.CREATE)])
    assert not (staged["prod/a.b"][ATTEMPT] or staged["prod/state"][LOCKS])
    await journal.ended((), locked=False, unlocked=True)
