"""The revisions that an owner's daemon has met, so that a pipeline can ask after its commit."""

from collections.abc import Sequence

from sqlalchemy import Connection, delete, func, insert, select

from reconciler.model.deployment import Deployment
from reconciler.store.codec import decode, encode
from reconciler.store.database import Database
from reconciler.store.schema import version_of
from reconciler.store.tables import deployments

KEEP_DEPLOYMENTS = 1000


def put_deployments(connection: Connection, owner: str, some: Sequence[Deployment]) -> None:
    for each in some:
        outdated = deployments.c.number <= each.number - KEEP_DEPLOYMENTS
        same = deployments.c.number == each.number
        connection.execute(delete(deployments).filter_by(owner=owner).where(same | outdated))
        commits = "".join(f" {commit}" for commit in each.commits)
        row = {"number": each.number, "enforced": each.enforced, "commits": commits}
        connection.execute(insert(deployments).values(owner=owner, data=encode(each), **row))


def latest(database: Database, owner: str) -> list[Deployment]:
    """Return the one that is enforced, and those that were rejected since, oldest first."""
    enforced = select(func.max(deployments.c.number)).filter_by(owner=owner, enforced=True)
    with database.reading() as connection:
        return _from(connection, owner, connection.scalar(enforced) or 0)


def since_commit(database: Database, owner: str, prefix: str) -> list[Deployment]:
    """Return all from the first that holds a commit whose id starts so, oldest first."""
    holding = deployments.c.commits.contains(f" {prefix}", autoescape=True)
    earliest = select(func.min(deployments.c.number)).filter_by(owner=owner).where(holding)
    with database.reading() as connection:
        first = connection.scalar(earliest) if version_of(connection) >= 3 else None
        return [] if first is None else _from(connection, owner, first)


def _from(connection: Connection, owner: str, number: int) -> list[Deployment]:
    query = select(deployments.c.data).filter_by(owner=owner).where(deployments.c.number >= number)
    stored = connection.scalars(query.order_by(deployments.c.number))
    return [decode(Deployment, text, deployments.name) for text in stored]
