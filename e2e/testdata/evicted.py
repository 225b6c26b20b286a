"""Plain flytekit tasks whose first attempt takes so much that the kubelet evicts it."""

import os
import time
from pathlib import Path

from flytekit import Resources, task, workflow

MEBIBYTE = 2**20


def is_first_attempt() -> bool:
    return os.environ["FLYTE_ATTEMPT_NUMBER"] == "0"


@task(requests=Resources(cpu="500m", mem="300Mi"), limits=Resources(cpu="1", mem="4Gi"))
def fill_memory() -> int:
    held = []
    while is_first_attempt():
        if len(held) < 145:
            held.append(b"x" * 10 * MEBIBYTE)
        time.sleep(0.1)
    return 1


@task(
    requests=Resources(cpu="500m", mem="600Mi", ephemeral_storage="20Mi"),
    limits=Resources(cpu="1", mem="600Mi", ephemeral_storage="20Mi"),
)
def fill_disk() -> int:
    Path("/tmp/ballast").write_bytes(b"x" * 30 * MEBIBYTE)
    if is_first_attempt():
        time.sleep(600)
    return 1


@workflow
def memory() -> int:
    return fill_memory()


@workflow
def disk() -> int:
    return fill_disk()
