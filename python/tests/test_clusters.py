"""Ray and Dask tasks, with stand-ins for flytekit's plugins and with those that are installed."""

import cluster_jobs
import flytekit
import pytest
from flyteidl.core.errors_pb2 import ContainerError
from flytekit import PodTemplate, Resources
from support import ANNOTATION, policy, run_pod, template

from flyte_oom import OnOOM, PolicyError, RetryStrategy, task

GROW = RetryStrategy(retries=3, on_oom=OnOOM(factor=2, limit="16Gi"))
SMALL, LARGE = Resources(mem="16Gi"), Resources(mem="32Gi")


def double(x: int) -> int:
    return 2 * x


@pytest.fixture(params=["stand-in", "real"])
def plugin(request):
    def load(name):
        real = request.param == "real"
        return pytest.importorskip(f"flytekitplugins.{name}") if real else cluster_jobs

    return load


def ray_config(ray, head=None, second=None):
    return ray.RayJobConfig(
        head_node_config=head and ray.HeadNodeConfig(requests=head),
        worker_node_config=[
            ray.WorkerNodeConfig(group_name="readers", replicas=2, requests=SMALL),
            ray.WorkerNodeConfig(group_name="trainers", replicas=1, limits=second),
        ],
    )


def dask_config(dask, scheduler=None, workers=None):
    return dask.Dask(
        scheduler=dask.Scheduler(requests=scheduler), workers=dask.WorkerGroup(limits=workers)
    )


CONFIGS = {"ray": ray_config, "dask": dask_config}


@pytest.mark.parametrize("kind", CONFIGS)
def test_template_gains_the_policy_and_keeps_the_rest(plugin, kind):
    arguments = {"task_config": CONFIGS[kind](plugin(kind), SMALL, SMALL), "limits": SMALL}
    stock = template(flytekit.task(retries=3, **arguments)(double))
    made = task(retry_strategy=GROW, **arguments)(double)
    ours = template(made)
    assert ours.config[ANNOTATION] == policy(made) == "factor=2,limit=16Gi"
    assert (ours.type, ours.metadata.retries.retries) == (kind, 3)
    assert ours.custom.fields
    assert ours.custom == stock.custom
    assert ours.container.resources == stock.container.resources


@pytest.mark.parametrize("kind", CONFIGS)
def test_pod_template_keeps_its_primary_container(plugin, kind):
    pytest.importorskip("kubernetes")
    config = CONFIGS[kind](plugin(kind))
    made = task(task_config=config, pod_template=PodTemplate(), retry_strategy=GROW)(double)
    assert dict(template(made).config) == {
        "primary_container_name": "primary",
        ANNOTATION: "factor=2,limit=16Gi",
    }


@pytest.mark.parametrize("kind", CONFIGS)
def test_keys_that_do_not_apply_to_a_job_are_left_to_the_plugin(plugin, kind):
    config = CONFIGS[kind](plugin(kind))
    strategy = RetryStrategy(retries=1, on_oom=OnOOM(learn="fit", resize=True))
    made = task(task_config=config, retry_strategy=strategy)(double)
    assert policy(made) == policy(task(retry_strategy=strategy)(double))


@pytest.mark.parametrize(
    ("kind", "sizes", "group"),
    [
        ("ray", (LARGE, None), "head"),
        ("ray", (None, LARGE), "trainers"),
        ("dask", (LARGE, None), "scheduler"),
        ("dask", (None, LARGE), "workers"),
    ],
)
def test_limit_below_a_groups_request_raises(plugin, kind, sizes, group):
    config = CONFIGS[kind](plugin(kind), *sizes)
    with pytest.raises(PolicyError, match=f"below the {group} memory request of 32Gi"):
        task(task_config=config, retry_strategy=GROW)(double)


def test_guard_lets_the_plugin_connect_to_its_cluster(tmp_path):
    assert run_pod(cluster_jobs.on_ray, tmp_path, {"kind": ""}).result == 1


@pytest.mark.parametrize("kind", ["monitor", "nested", "wrapped"])
def test_memory_monitors_error_keeps_the_nodes_address(tmp_path, kind):
    error = run_pod(cluster_jobs.on_ray, tmp_path, {"kind": kind}).error
    assert error.code == "USER:OutOfMemory"
    assert "Memory on the node (IP: 10.0.0.7," in error.message.split("\nMessage:\n")[1]


@pytest.mark.parametrize(
    ("job", "kind", "name"),
    [
        (cluster_jobs.on_ray, "crashed", "ray.exceptions.WorkerCrashedError"),
        (cluster_jobs.on_dask, "killed", "distributed.scheduler.KilledWorker"),
    ],
    ids=["ray", "dask"],
)
def test_dead_worker_stays_an_ordinary_error(tmp_path, job, kind, name):
    error = run_pod(job, tmp_path, {"kind": kind}).error
    assert (error.code, error.kind) == ("USER:RuntimeError", ContainerError.NON_RECOVERABLE)
    assert f"\n    {name}: " in error.message


def test_exception_with_a_dollar_in_its_name_survives_a_shell(tmp_path):
    # Flyte joins a Ray task's arguments, quoting only the empty ones, and a shell runs the result.
    prefix = ["sh", "-c", """for word; do line="$line ${word:-''}"; done; eval "$line" """, "sh"]
    error = run_pod(cluster_jobs.calls_java, tmp_path, {}, prefix).error
    assert error.code == "USER:OutOfMemory"
