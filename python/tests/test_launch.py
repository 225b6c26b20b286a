import logging

import pytest
from flytekit import Annotations, LaunchPlan, Options, workflow
from support import ANNOTATION

from flyte_oom import OnOOM, launch_options


@workflow(default_options=Options(annotations=Annotations({"team": "genomics"})))
def annotated():
    pass


@workflow
def bare():
    pass


@pytest.fixture
def log(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("flytekit"), "propagate", True)
    return caplog


def test_options_keep_everything_else(log):
    defaults = Annotations({"team": "genomics", ANNOTATION: "factor=3,limit=8Gi"})
    plan = LaunchPlan.get_or_create(bare, name="nightly", annotations=defaults)
    given = Options(annotations=Annotations({"ticket": "7"}), max_parallelism=4)

    options = launch_options(plan, OnOOM(limit="64Gi"), given)

    assert options.annotations.values == {
        "team": "genomics",
        "ticket": "7",
        ANNOTATION: "factor=3,limit=64Gi",
    }
    assert options.max_parallelism == 4
    assert given.annotations.values == {"ticket": "7"}
    assert log.text == ""


def test_options_keep_a_workflows_default_annotations():
    options = launch_options(annotated, OnOOM())
    assert options.annotations.values == {"team": "genomics", ANNOTATION: "{}"}


@pytest.mark.parametrize(
    ("earlier", "on_oom", "text"),
    [
        ("", OnOOM(), "{}"),
        ("{}", OnOOM(), "{}"),
        ("enabled=false", OnOOM(), "{}"),
        ("{}", OnOOM(limit="64Gi"), "limit=64Gi"),
        ("", OnOOM(enabled=True), "enabled=true"),
        ("enabled=true", OnOOM(limit="64Gi"), "limit=64Gi,enabled=true"),
        ("enabled=true", OnOOM(enabled=False), "enabled=false"),
    ],
)
def test_execution_says_enabled_only_if_the_user_did(earlier, on_oom, text):
    given = Options(annotations=Annotations({ANNOTATION: earlier}))
    assert launch_options(bare, on_oom, given).annotations.values == {ANNOTATION: text}


def test_hiding_the_projects_annotations_is_logged(log):
    launch_options(bare, OnOOM(), Options(annotations=Annotations({})))
    assert log.text == ""
    launch_options(bare, OnOOM())
    assert "default annotations of the project" in log.text
