import pkgutil
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

from swarmcluster.flows import Job

DEPLOY = Path(__file__).parents[1] / "deploy"


@pytest.mark.parametrize("path", sorted(DEPLOY.glob("jobs/*.toml")), ids=lambda path: path.stem)
def test_the_example_jobs_are_valid(path):
    job = Job.from_file(path)
    job.check_params()
    assert Job(**job.model_dump(mode="json", exclude_defaults=True)) == job


def test_prefect_yaml_names_our_flows_and_valid_jobs():
    from swarmcluster.flows.prefect_flows import flow_for

    for deployment in yaml.safe_load((DEPLOY / "prefect.yaml").read_text())["deployments"]:
        flow = flow_for(Job(**deployment["parameters"]["job"]))
        jsonschema.validate(deployment["parameters"], flow.parameters.model_dump_for_openapi())
        assert "concurrency_limit" not in deployment
        assert pkgutil.resolve_name(deployment["entrypoint"]) is flow


def test_compose_publishes_ports_on_loopback_only():
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"].values()
    hosts = {port.split(":")[0] for service in services for port in service.get("ports", [])}
    assert hosts == {"127.0.0.1"}


def test_the_image_puts_prefects_ui_where_its_user_can_write(monkeypatch):
    from prefect.settings import Settings

    recipe = (DEPLOY / "Dockerfile").read_text()
    for name, value in re.findall(r"(PREFECT_UI\w+)=(\S+)", recipe):
        monkeypatch.setenv(name, value)
    owned = re.search(r"install -d -o swarm (.*)", recipe)[1].split()
    assert str(Path(Settings().server.ui.static_directory).parent) in owned
