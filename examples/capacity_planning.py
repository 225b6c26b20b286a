"""Find a task's size by a dry run: start small on a sample, and let it grow.

    pyflyte run --remote -p PROJECT -d DOMAIN capacity_planning.py dry_run --percent 10
    flyte-oom attempts EXECUTION -p PROJECT -d DOMAIN

The second command prints each attempt, then the size that worked as a Resources(...) line.
Two sample sizes separate the interpreter's fixed cost from the part that scales with the data.
"""

from flyte_oom import OnOOM, RetryStrategy, task
from flytekit import Resources, workflow

from ballast import hold

FULL_DATA_MEBIBYTES = 4000
START = Resources(cpu="500m", mem="300Mi")
# Small steps cost more attempts and give a closer answer.
PROBE = RetryStrategy(on_oom=OnOOM(factor=1.5, limit="4Gi", retries=6))


@task(requests=START, limits=START, retry_strategy=PROBE)
def aggregate(percent: int) -> int:
    return hold(FULL_DATA_MEBIBYTES * percent // 100)


@workflow
def dry_run(percent: int = 10) -> int:
    """With the default sample: killed at 300Mi and 450Mi, succeeds at 675Mi."""
    return aggregate(percent=percent)
