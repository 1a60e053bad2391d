"""The chart, as Helm renders it."""

import json
import subprocess
from pathlib import Path

import yaml

from tests.shipping.tools import ROOT, program, run

CHART = ROOT / "deploy/chart"
FULL = Path(__file__).with_name("full-values.yaml")


def template(values: dict, full: bool = False, release: str = "shop") -> subprocess.CompletedProcess[str]:
    """`values` go on top of the default or the full ones."""
    files = ["--values", FULL] * full + ["--values", "-"]
    command = [program("helm"), "template", release, CHART, "--namespace", "scores", *files]
    return run(*command, input=json.dumps(values), check=False)


def render(values: dict, full: bool = False, release: str = "shop") -> list[dict]:
    result = template(values, full, release)
    assert result.returncode == 0, result.stderr
    return [manifest for manifest in yaml.safe_load_all(result.stdout) if manifest]


def find(manifests: list[dict], kind: str, component: str) -> dict:
    [found] = [
        each
        for each in manifests
        if (each["kind"], each["metadata"]["labels"]["app.kubernetes.io/component"]) == (kind, component)
    ]
    return found


def pod_of(workload: dict) -> dict:
    return workload["spec"].get("jobTemplate", workload)["spec"]["template"]
