"""A task that declares far more than it needs, and starts at what earlier runs used."""

from flyte_oom import OnOOM, RetryStrategy, task
from flytekit import Resources, workflow

from ballast import hold

GENEROUS = Resources(cpu="500m", mem="2Gi")


@task(
    requests=GENEROUS,
    limits=GENEROUS,
    retry_strategy=RetryStrategy(on_oom=OnOOM(learn="fit", retries=3)),
)
def summarise(mebibytes: int) -> int:
    return hold(mebibytes)


@workflow
def fitted(mebibytes: int = 150) -> int:
    """Launch this several times, then with a larger input."""
    return summarise(mebibytes=mebibytes)
