"""A replay gives what the traced code gives for the same sizes, or refuses."""

import itertools
import math
import threading

import numpy as np
import pytest

from dotms._ir.tracing import (
    Trace,
    at_least,
    greater,
    is_traced,
    lesser,
    memo_key,
    roughly,
    select,
    specialize,
    traced_call,
)

SIZES = list(itertools.product(range(9), repeat=2))
STRAIGHT = {
    "arithmetic": lambda a, b: (3 * a + b - 1) * (7 - b) // 2 % 5,
    "neutral": lambda a, b: 0 + 1 * a * 1 - 0 + (0 - b),
    "rounding": lambda a, b: math.ceil(a / 3) + math.floor(-b * 0.7) + abs(a - b),
    "bits": lambda a, b: (1 << a | b) ^ (a >> 1 & 3) ** 2,
    "extremes": lambda a, b: lesser(a, b) * 10 + greater(4, a),
    "quotient": lambda a, b: sum(divmod(~a, b + 1)) + sum(divmod(9, +a + 1)),
    "library": lambda a, b: math.prod((a, 2, b)) + sum((a, b)),
    "object array": lambda a, b: (np.array([a, b], object) * 2).sum() + np.asarray(a, object)[()],
}
BRANCHING = {
    "if": lambda a, b: a if a > 4 else b,
    "builtin": lambda a, b: min(a, b, 4),
    "truth": lambda a, b: (a % 2 and b) or 5,
    "membership": lambda a, b: b + (5 in (a, b)),
    "guarded division": lambda a, b: 100 // a + b if a else 0,
    "equal, then used": lambda a, b: a * b if a == 5 else a + b,
    "index": lambda a, b: "abcdefghi".index("abcdefghi"[a]) + b,
    "range": lambda a, b: sum(range(a)) + b,
    "conversion": lambda a, b: int(float(a) * 1.5) + b,
    "array": lambda a, b: int(np.array([a, 1]).sum()) + b,
    "ufunc": lambda a, b: int((np.arange(3) * a).sum()) + b,
    "numpy scalar": lambda a, b: b + int(a == np.int64(5)) + int(np.float64(4.5) < a),
    "set": lambda a, b: b + (a in {5, 6}),
    "dict": lambda a, b: {5: 10, 6: 20}.get(a, 0) + b,
    "method": lambda a, b: a.bit_length() + round(a / 2) + b,
    "specialize": lambda a, b: b + specialize((a, (1,)))[0],
}


def replays(function):
    """For each pair of sizes that the trace of (5, 3) accepts, its result."""
    trace = Trace([5, 3])
    slot = trace.slot_of(function(*trace.sizes))
    trace.close()
    return {sizes: values[slot] for sizes in SIZES if (values := trace.replay(sizes))}


@pytest.mark.parametrize("function", STRAIGHT.values(), ids=STRAIGHT)
def test_straight_code_is_replayed_for_all_sizes(function):
    assert replays(function) == {sizes: function(*sizes) for sizes in SIZES}


@pytest.mark.parametrize("function", BRANCHING.values(), ids=BRANCHING)
def test_other_code_is_replayed_where_it_goes_the_same_way(function):
    results = replays(function)
    assert results == {sizes: function(*sizes) for sizes in results}
    assert {(5, 3), (5, 2)} <= results.keys() < set(SIZES)


def test_a_traced_number_serves_as_a_plain_one():
    (size,) = Trace([5]).sizes
    assert isinstance(size, int)
    assert isinstance(size / 2, float)
    assert (f"{size * 1000:,}", str([size])) == ("5,000", "[5]")
    assert size * 4 is 4 * size


def test_a_number_is_a_constant_on_other_threads_and_once_closed():
    trace, results = Trace([5]), []
    (size,) = trace.sizes
    thread = threading.Thread(target=lambda: results.append(size + 1 if size > 4 else 0))
    thread.start()
    thread.join()
    assert is_traced(size)
    trace.close()
    results.append(int(size) + size)
    assert [(type(result), result) for result in results] == [(int, 6), (int, 10)]
    assert trace.replay([0]) is not None


def test_the_key_of_a_memo_adds_no_guard():
    trace = Trace([5, 5])
    a, b = trace.sizes
    assert memo_key([a * 2, 3]) == memo_key([2 * a, 3]) != memo_key([b * 2, 3])
    trace.close()
    assert trace.replay([1, 2]) is not None


def test_a_rough_size_is_a_constant_that_holds_within_a_factor_of_four():
    trace = Trace([40])
    rough = roughly(trace.sizes[0])
    trace.close()
    assert (type(rough), rough, roughly(7)) == (int, 40, 7)
    assert [size for size in range(200) if trace.replay([size]) is not None] == list(range(10, 161))


def test_a_choice_by_select_adds_no_guard():
    results = replays(lambda a, b: select(at_least(a, b), 10 * a, b - 20))
    assert results == {(a, b): 10 * a if a >= b else b - 20 for a, b in SIZES}


def test_a_traced_call_gets_plain_numbers_and_is_made_again():
    def common(a, b):
        assert type(a) is type(b) is int
        return int(np.gcd(a, b))

    assert replays(lambda a, b: traced_call(common, a, b + 1)) == {(a, b): math.gcd(a, b + 1) for a, b in SIZES}
    assert traced_call(common, 4, 6) == 2


def test_a_function_may_fail_behind_a_guard_that_fails():
    trace = Trace([5])
    assert trace.sizes[0] > 2
    traced_call(math.pow, trace.sizes[0] - 2, 0.5)
    trace.close()
    assert trace.replay([1]) is None
