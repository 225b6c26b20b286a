import functools
import gc

import flytekit
import pytest
from flytekit import Cache, LaunchPlan, Resources, TaskMetadata, conditional, workflow
from support import policy, template

from flyte_oom import OnOOM, PolicyError, RetryStrategy, map_task, override, task

LARGER = RetryStrategy(on_oom=OnOOM(limit="64Gi"))


@task(requests=Resources(mem="1Gi"), retry_strategy=RetryStrategy(3, OnOOM(factor=3, limit="8Gi")))
def align(x: int, y: int = 0) -> int:
    return x + y


@flytekit.task
def plain(x: int):
    pass


@flytekit.task
async def awaited(x: int):
    pass


@flytekit.reference_task("p", "d", "elsewhere", "v")
def elsewhere(x: int) -> int: ...


@workflow
def inner(x: int) -> int:
    return align(x=x)


def test_override_names_one_node_and_leaves_the_task():
    @workflow
    def both() -> int:
        return align(x=override(align, retry_strategy=LARGER)(x=1, y=2), y=4)

    assert [n.metadata.name for n in template(both).nodes] == ["align [oom: limit=64Gi]", "align"]
    assert policy(align) == "factor=3,limit=8Gi"
    assert both() == 7


def test_override_carries_stock_overrides():
    @workflow
    def tuned():
        override(
            plain,
            retry_strategy=RetryStrategy(5, OnOOM()),
            name="big",
            shared_memory="1Gi",
            cache=Cache(version="2"),
        )(x=1)

    (node,) = template(tuned).nodes
    assert node.metadata.name == "big [oom: enabled=true]"
    assert (node.metadata.retries.retries, node.metadata.cacheable) == (5, True)
    assert node.task_node.overrides.extended_resources.shared_memory.size_limit == "1Gi"


def test_oom_retries_leave_those_of_a_node_and_a_map_alone():
    rescue = RetryStrategy(on_oom=OnOOM(retries=2))

    @workflow
    def rescued():
        override(plain, retry_strategy=rescue)(x=1)

    (node,) = template(rescued).nodes
    assert (node.metadata.name, node.metadata.retries.retries) == ("plain [oom: retries=2]", 0)
    mapped = map_task(plain, retry_strategy=rescue)
    assert (policy(mapped), template(mapped).metadata.retries.retries) == ("retries=2", 0)


def test_node_name_carries_a_message_that_needs_json():
    @workflow
    def matched():
        override(align, retry_strategy=RetryStrategy(on_oom=OnOOM(messages="[a], b")))(x=1)

    assert template(matched).nodes[0].metadata.name == 'align [oom: {"messages":["[a], b"]}]'


def test_override_is_laid_over_a_policy_in_the_given_name():
    @workflow
    def named():
        override(align, retry_strategy=LARGER, name="big [ OOM : factor=4,limit=9Gi ]")(x=1)

    assert template(named).nodes[0].metadata.name == "big [oom: factor=4,limit=64Gi]"


def test_override_works_in_a_branch_and_on_a_reference_task():
    @workflow
    def choice(x: int) -> int:
        large = override(elsewhere, retry_strategy=LARGER)
        return conditional("c").if_(x > 1).then(large(x=x)).else_().then(align(x=x))

    branch = template(choice).nodes[0].branch_node.if_else
    assert branch.case.then_node.metadata.name == "elsewhere [oom: limit=64Gi]"
    assert branch.else_node.metadata.name == "align"


@pytest.mark.parametrize(
    ("make", "overrides", "mention"),
    [
        (lambda: inner, {}, "subworkflow"),
        (lambda: LaunchPlan.get_or_create(inner), {}, "launch plan"),
        (lambda: flytekit.map_task(align), {}, "flyte_oom.map_task"),
        (lambda: awaited, {}, "async"),
        (lambda: align, {"requests": Resources(mem="65Gi")}, "below the memory request"),
        (lambda: align, {"resources": Resources(mem="65Gi")}, "below the memory request"),
    ],
)
def test_override_with_no_effect_raises(make, overrides, mention):
    with pytest.raises(PolicyError, match=mention):
        override(make(), retry_strategy=LARGER, **overrides)


def test_misspelt_override_raises():
    with pytest.raises(TypeError, match="retrys"):
        override(align, retry_strategy=LARGER, retrys=2)


def test_renaming_an_overridden_node_warns():
    @workflow
    def renamed():
        override(align, retry_strategy=LARGER)(x=1).with_overrides(name="other")

    with pytest.warns(RuntimeWarning, match="erased the node's OOM policy"):
        template(renamed)


def test_strategy_given_to_with_overrides_warns():
    @workflow
    def ignored():
        align(x=1).with_overrides(retry_strategy=RetryStrategy(on_oom=OnOOM()))

    with pytest.warns(RuntimeWarning, match="never applied"):
        template(ignored)


def test_correct_use_does_not_warn(recwarn):
    @workflow
    def fine():
        larger = override(align, retry_strategy=RetryStrategy(on_oom=OnOOM()))
        larger(x=1).with_overrides(timeout=5)

    assert template(fine).nodes[0].metadata.name == "align [oom: enabled=true]"
    gc.collect()
    assert [w for w in recwarn if w.category is RuntimeWarning] == []


def test_map_lays_its_strategy_over_the_tasks():
    mapped = map_task(
        functools.partial(align, y=10), retry_strategy=RetryStrategy(5, OnOOM(limit="64Gi"))
    )

    @workflow
    def spread() -> list[int]:
        return mapped(x=[1, 2])

    assert policy(mapped) == "factor=3,limit=64Gi"
    assert template(spread).nodes[0].array_node.node.metadata.retries.retries == 5
    assert (policy(align), align.metadata.retries) == ("factor=3,limit=8Gi", 3)
    assert spread() == [11, 12]


def test_map_without_a_strategy_equals_the_stock_map():
    assert template(map_task(align, 2)) == template(flytekit.map_task(align, 2))
    assert template(map_task(plain, 2)) == template(flytekit.map_task(plain, 2))


def test_map_keeps_the_policy_when_given_metadata():
    assert policy(map_task(align, metadata=TaskMetadata(retries=1))) == "factor=3,limit=8Gi"
    assert policy(map_task(align, metadata=TaskMetadata())) == "factor=3,limit=8Gi"


def test_stock_map_that_drops_the_policy_is_not_registered():
    mapped = flytekit.map_task(align, metadata=TaskMetadata(retries=1))
    with pytest.raises(PolicyError, match="drops the task's OOM policy"):
        template(mapped)


def test_colliding_maps_raise():
    map_task(align)
    with pytest.raises(PolicyError, match="another concurrency"):
        map_task(align, retry_strategy=LARGER)
    assert policy(map_task(align, 100, retry_strategy=LARGER)) == "factor=3,limit=64Gi"


def test_later_stock_map_that_collides_is_not_registered():
    ours = map_task(plain, retry_strategy=RetryStrategy(1, OnOOM()))
    flytekit.map_task(plain)
    with pytest.raises(PolicyError, match="another concurrency"):
        template(ours)


@pytest.mark.parametrize("make", [lambda: LaunchPlan.get_or_create(inner), lambda: elsewhere])
def test_map_with_no_template_of_its_own_raises(make):
    with pytest.raises(PolicyError, match="cannot carry"):
        map_task(make(), retry_strategy=LARGER)
