import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from reconciler.store.database import Database
from reconciler.store.lease import LeaseStore, Loaded, Role
from reconciler.store.schema import migrate

SCRIPT = Path(__file__).parents[2] / "examples/preview-environments/preview.sh"


def test_owners_share_a_zone_and_a_database_and_never_meet(workspace, etcd, postgres_url):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    workspace.database, workspace.env = postgres_url, {"ETCD_URL": etcd.url, "PATH": path}

    def at_once(*jobs):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        running = [
            subprocess.Popen([SCRIPT, *job.split()], env=workspace.environment(), **pipes)
            for job in jobs
        ]
        for process in running:
            said, _ = process.communicate(timeout=180)
            assert process.returncode == 0 and "holds the lease" not in said, said

    def environments():
        return {key.split("/")[4] for key in etcd.items("/skydns/test/preview/")}

    at_once("up 1 10.0.0.1", "up 2 10.0.0.2", "up 3 10.0.0.3")
    untouched = etcd.items("/skydns/test/preview/pr-3/")
    with closing(Database(postgres_url)) as database:
        assert not migrate(database)
        LeaseStore(database, "pr-3", "a slow job").acquire(Role.COMMAND, Loaded("", 0))
        at_once("down 1", "down 2", "up 4 10.0.0.4")
    assert environments() == {"pr-3", "api-pr-3", "pr-4", "api-pr-4"}
    assert etcd.items("/skydns/test/preview/pr-3/") == untouched


def test_an_environment_with_no_address_is_refused():
    for job in ("up 1", "down", ""):
        result = subprocess.run([SCRIPT, *job.split()], capture_output=True, text=True)
        assert (result.returncode, result.stderr.split()[0]) == (2, "usage:")
