import json
from datetime import timedelta

import pytest
from support import ANNOTATION, shared_examples

from flyte_oom import OnOOM, PolicyError, RetryStrategy
from flyte_oom._policy import from_annotations, merge

TABLE = shared_examples("policies.json")


@pytest.mark.parametrize("case", TABLE["valid"], ids=lambda case: case["text"])
def test_shared_valid_policy_has_its_canonical_text(case):
    policy = OnOOM.parse(case["text"])
    assert str(policy) == case["canonical"]
    assert str(OnOOM.parse(str(policy))) == case["canonical"]


@pytest.mark.parametrize("case", TABLE["invalid"], ids=lambda case: case["text"])
def test_shared_invalid_policy_says_why(case):
    with pytest.raises(PolicyError) as caught:
        OnOOM.parse(case["text"])
    assert [word for word in case["mentions"] if word not in str(caught.value)] == []


@pytest.mark.parametrize("text", TABLE["blank"])
def test_shared_blank_text_is_no_layer(text):
    assert from_annotations({ANNOTATION: text}) is None


@pytest.mark.parametrize("case", TABLE["layered"], ids=lambda case: " + ".join(case["layers"]))
def test_shared_layers_merge_to_their_canonical_text(case):
    merged = None
    for text in case["layers"]:
        if layer := from_annotations({ANNOTATION: text}):
            merged = merge(merged, layer)
    assert str(merged or "") == case["canonical"]


def test_parsing_blank_text_gives_a_policy_with_no_keys():
    assert OnOOM.parse("# nothing yet") == OnOOM()


@pytest.mark.parametrize("text", ["10s", "10m", "1h0m5s", "1h10m", "20h", "1.5ms"])
def test_duration_is_written_as_go_writes_it(text):
    assert str(OnOOM(delay=text)) == f"delay={text}"


def test_one_string_is_one_message_and_one_number_one_exit_code():
    policy = OnOOM(messages="a|b", exit_codes=134)
    assert policy == OnOOM(messages=["a|b"], exit_codes=[134])
    assert OnOOM.parse(str(policy)) == policy


def test_learn_takes_request():
    assert OnOOM.parse("learn=Request") == OnOOM(learn="request")
    policy = OnOOM(learn="request", scales_with="reads", headroom=10, resize=True)
    assert str(policy) == "learn=request,scales-with=reads,headroom=10,resize=true"
    assert OnOOM.parse(str(policy)) == policy


def test_learn_cpu_comes_between_learn_and_scales_with():
    policy = OnOOM(scales_with="reads", learn_cpu=True, learn="request")
    assert str(policy) == "learn=request,learn-cpu=true,scales-with=reads"
    assert OnOOM.parse(str(policy)) == policy


def test_empty_lists_clear_inherited_ones():
    assert str(OnOOM(messages=[], exit_codes=[])) == "messages=,exit-codes="


def test_python_values_take_the_canonical_order():
    policy = OnOOM(
        enabled=True,
        learn="fit",
        max_delay=timedelta(minutes=10),
        delay="1.5s",
        only_oom=False,
        sigkill=True,
        exceptions=[OverflowError, json.JSONDecodeError, "std::bad_alloc"],
        retries=0,
        limit=2**30,
        factor=1.1,
    )
    assert str(policy) == (
        "factor=1.1,limit=1073741824,retries=0,"
        "exceptions=OverflowError|json.decoder.JSONDecodeError|std::bad_alloc,"
        "sigkill=true,only-oom=false,delay=1.5s,max-delay=10m,learn=fit,enabled=true"
    )
    assert OnOOM.parse(str(policy)) == policy


@pytest.mark.parametrize(
    ("arguments", "mention"),
    [
        ({"factor": True}, "above 1"),
        ({"factor": 1e300}, "at most 10"),
        ({"retries": True}, "0 to 10"),
        ({"retries": 3.0}, "0 to 10"),
        ({"messages": [MemoryError]}, "not text"),
        ({"messages": b"heap"}, "not text"),
        ({"messages": " "}, "empty"),
        ({"messages": "a\nb"}, "one line"),
        ({"exit_codes": [True]}, "1 to 255"),
        ({"exit_codes": 0}, "1 to 255"),
        ({"learn_cpu": "often"}, "learn-cpu"),
        ({"scales_with": [1]}, "input name"),
        ({"headroom": 0.1}, "0 to 200"),
        ({"limit": "16GB"}, "did you mean 16Gi"),
        ({"exceptions": [int]}, "not an exception class"),
        ({"exceptions": [MemoryError()]}, "not an exception class"),
        ({"exceptions": MemoryError}, "must be a list"),
        ({"exceptions": ["A,enabled=false"]}, "not an exception class"),
        ({"exceptions": ["Name"] * 4000}, "16 KiB"),
        ({"limit": ".5Gi"}, "amount of memory"),
        ({"limit": "1 6Gi"}, "amount of memory"),
        ({"delay": "1s", "max_delay": "0"}, "at least delay"),
        ({"delay": 30}, "did you mean 30s"),
        ({"delay": "9" * 40 + "h"}, "24h"),
    ],
)
def test_bad_python_value_raises_at_once(arguments, mention):
    with pytest.raises(PolicyError, match=mention):
        OnOOM(**arguments)


@pytest.mark.parametrize(
    ("text", "mention"),
    [
        ("factor=2" + " " * 16384, "16 KiB"),
        ("[" * 2000, "JSON or YAML"),
        ("factor=2 # \udc80", "UTF-8"),
        ("factor: 2\nFactor: 3", "twice"),
    ],
    ids=["long", "deep", "not UTF-8", "repeated"],
)
def test_odd_text_is_refused(text, mention):
    with pytest.raises(PolicyError, match=mention):
        OnOOM.parse(text)


@pytest.mark.parametrize("retries", [-1, 1.5, True])
def test_strategy_needs_a_whole_number_of_retries(retries):
    with pytest.raises(PolicyError, match="retries"):
        RetryStrategy(retries=retries, on_oom=OnOOM())
