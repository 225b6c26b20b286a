"""A task that resumes from its checkpoint after it has grown."""

from flyte_oom import OnOOM, RetryStrategy, task
from flytekit import Resources, current_context, workflow

from ballast import hold

SMALL = Resources(cpu="500m", mem="300Mi")


@task(requests=SMALL, limits=SMALL, retry_strategy=RetryStrategy(on_oom=OnOOM(retries=3)))
def train(loading_mebibytes: int, training_mebibytes: int) -> int:
    """Returns the step that the last attempt began with."""
    checkpoint = current_context().checkpoint
    first_step = int(checkpoint.read() or 0)
    if first_step == 0:
        hold(loading_mebibytes)
        checkpoint.write(b"1")
    hold(training_mebibytes)
    return first_step


@workflow
def trained(loading_mebibytes: int = 300, training_mebibytes: int = 600) -> int:
    """Is killed once before its checkpoint and once after."""
    return train(loading_mebibytes=loading_mebibytes, training_mebibytes=training_mebibytes)
