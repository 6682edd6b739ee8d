"""`import`."""

import time
from contextlib import closing
from typing import Annotated

import typer

from reconciler.cli import options, terminal
from reconciler.cli.errors import reporting_errors
from reconciler.cli.opening import GitOptions, load_manifests
from reconciler.cli.options import DEFAULT_DATABASE, Format
from reconciler.model.errors import UsageError
from reconciler.model.mark import new_owner

commands = typer.Typer()


@commands.command("import")
def import_(
    manifests: options.Manifests,
    address: Annotated[str, typer.Argument(help="A declared resource, as Kind/name.")],
    object_id: Annotated[str, typer.Argument(metavar="ID", help="The object's id in its backend.")],
    database: options.DatabaseUrl = DEFAULT_DATABASE,
    owner: options.Owner = None,
    output: options.Output = Format.TEXT,
    git: options.GitUrl = None,
    git_ref: options.GitRef = None,
    git_cache: options.GitCache = None,
) -> None:
    """Bind a resource to an object that exists, also beside a daemon."""
    with reporting_errors(output):
        if not object_id:
            raise UsageError("the ID is empty")
        revision = load_manifests(manifests, GitOptions(git, git_ref, git_cache))
        import anyio

        from reconciler.engine.commands import importing
        from reconciler.engine.commands.job import Job
        from reconciler.planning.context import Policy
        from reconciler.store import owners, schema
        from reconciler.store.database import Database
        from reconciler.store.state import StateStore

        with closing(Database(database)) as opened:
            schema.migrate(opened)
            owner = owner or owners.owner_for_writing(opened, new_owner())
            if complaint := owners.absent_owner(opened, owner):
                terminal.note(f"note: {complaint}")
            store, job = StateStore(opened, owner), Job(revision, Policy(owner))
            binding = anyio.run(importing.find, job, store.load()[0], address, object_id)
            with store.editing() as (state, edits):
                importing.bind(state, edits, binding, time.time())
    adopted = binding.row.adopted
    counts = "adopted" if adopted else "created by us"
    text = f"Imported {object_id} as {address}. It counts as {counts}."
    terminal.conclude(output, text, imported=address, id=object_id, adopted=adopted)
