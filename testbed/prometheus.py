"""Real Prometheus, scraping on loopback every second."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import httpx
import yaml

from testbed.server import HOST, Server
from testbed.tools import conda, debian


def promtool() -> str:
    """conda-forge's Prometheus comes without it."""
    if not shutil.which("promtool"):
        debian("prometheus")
    return "promtool"


class Prometheus(Server):
    def __init__(self, job: str, ports: Sequence[int], rules: Mapping[str, object]) -> None:
        self.program = conda("prometheus", "prometheus") / "prometheus"
        super().__init__()
        targets = [f"{HOST}:{port}" for port in ports]
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "500ms"},
            "rule_files": ["rules.yml"],
            "scrape_configs": [{"job_name": job, "static_configs": [{"targets": targets}]}],
        }
        (self.directory / "prometheus.yml").write_text(yaml.safe_dump(config))
        (self.directory / "rules.yml").write_text(yaml.safe_dump(rules))

    def command(self) -> list[object]:
        return [self.program, f"--web.listen-address={HOST}:{self.port}"]

    def ready(self) -> bool:
        with suppress(httpx.HTTPError):
            return self._get("/-/ready").is_success
        return False

    def query(self, expression: str) -> list[dict[str, Any]]:
        reply = self._get("/api/v1/query", query=expression)
        if reply.is_error:
            raise RuntimeError(f"Prometheus refused {expression}: {reply.text}")
        return list(reply.json()["data"]["result"])

    def firing(self) -> set[str]:
        alerts = self._get("/api/v1/alerts").json()["data"]["alerts"]
        return {alert["labels"]["alertname"] for alert in alerts if alert["state"] == "firing"}

    def _get(self, path: str, **parameters: str) -> httpx.Response:
        url = f"http://{HOST}:{self.port}{path}"
        return httpx.get(url, params=parameters, timeout=30, trust_env=False, verify=False)
