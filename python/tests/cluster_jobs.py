"""Stand-ins for flytekit's Ray and Dask plugins, and tasks that test_clusters.py runs."""

from dataclasses import asdict, dataclass, field

from flytekit import PythonFunctionTask, Resources
from flytekit.extend import TaskPlugins

from flyte_oom import OnOOM, RetryStrategy, task

LOW_ON_MEMORY = (
    "Task was killed due to the node running low on memory.\n"
    "Memory on the node (IP: 10.0.0.7, ID: a2268aad) where the lease was running was 2.20GB"
)
ALL_DIED = "Attempted to run task 'hold' on 4 different workers, but all those workers died"

OutOfMemoryError = type("OutOfMemoryError", (Exception,), {"__module__": "ray.exceptions"})
RayTaskError = type("RayTaskError", (Exception,), {"__module__": "ray.exceptions"})
WorkerCrashedError = type("WorkerCrashedError", (Exception,), {"__module__": "ray.exceptions"})
KilledWorker = type("KilledWorker", (Exception,), {"__module__": "distributed.scheduler"})


@dataclass
class Pods:
    requests: Resources | None = None
    limits: Resources | None = None


HeadNodeConfig = Scheduler = WorkerGroup = Pods


@dataclass(kw_only=True)
class WorkerNodeConfig(Pods):
    group_name: str
    replicas: int


@dataclass
class RayJobConfig:
    worker_node_config: list[WorkerNodeConfig]
    head_node_config: HeadNodeConfig | None = None


@dataclass
class Dask:
    scheduler: Scheduler = field(default_factory=Scheduler)
    workers: WorkerGroup = field(default_factory=WorkerGroup)


class ClusterTask(PythonFunctionTask):
    connected = False

    def __init__(self, task_config, task_function, **arguments):
        kind = "dask" if isinstance(task_config, Dask) else "ray"
        super().__init__(task_config, task_function, task_type=kind, **arguments)

    def pre_execute(self, user_params):
        # Ray's plugin connects to the cluster here.
        self.connected = True
        return user_params

    def get_custom(self, settings):
        return asdict(self.task_config)


TaskPlugins.register_pythontask_plugin(RayJobConfig, ClusterTask)
TaskPlugins.register_pythontask_plugin(Dask, ClusterTask)

STRATEGY = RetryStrategy(retries=2, on_oom=OnOOM())


def _raise(kind: str):
    if kind == "nested":
        wrapper = type("RayTaskError(OutOfMemoryError)", (RayTaskError, OutOfMemoryError), {})
        error = wrapper(f"ray::outer() (pid=490, ip=10.0.0.9)\nOutOfMemoryError: {LOW_ON_MEMORY}")
        error.cause = OutOfMemoryError(LOW_ON_MEMORY)
        raise error
    if kind == "wrapped":
        raise RuntimeError("cannot train") from OutOfMemoryError(LOW_ON_MEMORY)
    raise {
        "monitor": OutOfMemoryError(LOW_ON_MEMORY),
        "crashed": WorkerCrashedError("The worker died unexpectedly"),
        "killed": KilledWorker(ALL_DIED),
    }[kind]


@task(task_config=RayJobConfig([]), retry_strategy=STRATEGY)
def on_ray(kind: str) -> int:
    return _raise(kind) if kind else int(on_ray.connected)


@task(task_config=Dask(), retry_strategy=STRATEGY)
def on_dask(kind: str) -> int:
    return _raise(kind)


Nested = type("Cache$Full", (Exception,), {})


@task(
    task_config=RayJobConfig([]),
    retry_strategy=RetryStrategy(retries=2, on_oom=OnOOM(exceptions=["Cache$Full"])),
)
def calls_java() -> None:
    raise Nested("no room")
