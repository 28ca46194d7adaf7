from functools import partial

from pconv.torch_utils.timing import measure_in_turns


def test_functions_are_timed_in_turns():
    calls = []
    functions = {name: partial(calls.append, name) for name in "ab"}
    assert measure_in_turns(functions, 3, 0).keys() == {"a", "b"}
    assert "".join(calls) == "ababab"
