"""What `git log` says of commits in the cache: who wrote them, and which they bring along."""

import logging
from pathlib import Path

from reconciler.manifests.git.program import GitError, git
from reconciler.model.commit import Ancestry, Commit

_MOST_SKIPPED = 1000
_LONGEST = 200

log = logging.getLogger("reconciler")


def describe(git_directory: Path, commit: str) -> Commit:
    """Return the commit with its author and subject. Raises `GitError`."""
    options = ("--max-count=1", "--encoding=UTF-8", "--format=%an%x00%s")
    text = git(f"--git-dir={git_directory}", "rev-list", *options, commit).partition("\n")[2]
    author, _, subject = text.encode(errors="replace").decode().partition("\0")
    return Commit(commit, author[:_LONGEST], subject[:_LONGEST])


def parents_since(
    git_directory: Path, commit: str, earlier: str, most: int
) -> dict[str, tuple[str, ...]]:
    """Return the parents of each commit that `earlier` lacks, oldest first.

    With no `earlier`, those are the newest of all. Raises `GitError`.
    """
    options = ("--parents", "--topo-order", "--reverse", f"--max-count={most}", "--end-of-options")
    ends = (commit, f"^{earlier}") if earlier else (commit,)
    listed = git(f"--git-dir={git_directory}", "rev-list", *options, *ends)
    return {ids[0]: tuple(ids[1:]) for ids in map(str.split, listed.splitlines())}


def ancestry(git_directory: Path, commit: str, earlier: str) -> Ancestry:
    """`earlier` may be empty, or a commit that the cache does not have."""

    def commits(*range: str) -> tuple[str, ...]:
        listing = ("rev-list", f"--max-count={_MOST_SKIPPED}", "--end-of-options", *range)
        return tuple(git(f"--git-dir={git_directory}", *listing).split())

    try:
        if earlier and not commits(earlier, f"^{commit}"):
            return Ancestry(commits(commit, f"^{earlier}")[1:])
    except GitError as error:
        log.debug("the commit before is not in the cache", extra={"cause": f"{earlier}: {error}"})
    try:
        return Ancestry(commits(commit)[1:], rewritten=True)
    except GitError as error:
        log.warning("earlier commits cannot be listed", extra={"cause": f"{commit}: {error}"})
        return Ancestry(rewritten=True)
