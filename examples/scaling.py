"""A task whose memory follows the size of its input file, and that starts at the size it needs."""

import math
import os

from flyte_oom import OnOOM, RetryStrategy, task
from flytekit import FlyteFile, Resources, workflow

from ballast import MEBIBYTE, hold

GENEROUS = Resources(cpu="500m", mem="2Gi")
MEMORY_PER_BYTE = 20


@task(
    requests=GENEROUS,
    limits=GENEROUS,
    retry_strategy=RetryStrategy(on_oom=OnOOM(learn="fit", scales_with="reads", retries=3)),
)
def assemble(reads: FlyteFile) -> int:
    """Holds about 20 bytes for each byte of the file, and returns the file's size."""
    size = os.path.getsize(reads.download())
    hold(math.ceil(MEMORY_PER_BYTE * size / MEBIBYTE))
    return size


@workflow
def scaled(reads: FlyteFile) -> int:
    """Launch this with a few small files of different sizes, then with a much larger one."""
    return assemble(reads=reads)
