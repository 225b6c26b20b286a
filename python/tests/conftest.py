import os

import pytest

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.fixture(autouse=True)
def _forget_entities():
    """Keep one test's tasks and maps out of the next one's way."""
    from flytekit.core.context_manager import FlyteEntities

    before = list(FlyteEntities.entities)
    yield
    FlyteEntities.entities[:] = before
