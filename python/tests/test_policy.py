import json
from datetime import timedelta

import pytest
from support import ROOT

from flyte_oom import OnOOM, PolicyError, RetryStrategy

TABLE = json.loads((ROOT / "idl/testdata/policies.json").read_text(encoding="utf-8"))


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


@pytest.mark.parametrize("text", ["10s", "10m", "1h0m5s", "1h10m", "20h", "1.5ms"])
def test_duration_is_written_as_go_writes_it(text):
    assert str(OnOOM(delay=text)) == f"delay={text}"


def test_python_values_take_the_canonical_order():
    policy = OnOOM(
        enabled=True,
        learn="fit",
        max_delay=timedelta(minutes=10),
        delay="1.5s",
        only_oom=False,
        sigkill=True,
        exceptions=[OverflowError, json.JSONDecodeError, "std::bad_alloc"],
        limit=2**30,
        factor=1.1,
    )
    assert str(policy) == (
        "factor=1.1,limit=1073741824,"
        "exceptions=OverflowError|json.decoder.JSONDecodeError|std::bad_alloc,"
        "sigkill=true,only-oom=false,delay=1.5s,max-delay=10m,learn=fit,enabled=true"
    )
    assert OnOOM.parse(str(policy)) == policy


@pytest.mark.parametrize(
    ("arguments", "mention"),
    [
        ({"factor": True}, "above 1"),
        ({"factor": 1e300}, "at most 10"),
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
        ("[1]", "must map keys"),
        ("factor: 2\nFactor: 3", "twice"),
        ("limit: [1Gi]", "limit"),
    ],
    ids=["long", "deep", "list", "repeated", "list for one value"],
)
def test_odd_text_is_refused(text, mention):
    with pytest.raises(PolicyError, match=mention):
        OnOOM.parse(text)


@pytest.mark.parametrize("retries", [0, -1, 1.5, True])
def test_strategy_needs_a_retry(retries):
    with pytest.raises(PolicyError, match="retries"):
        RetryStrategy(retries=retries, on_oom=OnOOM())
