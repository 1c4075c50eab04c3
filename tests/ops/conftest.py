"""Record which primitives `run_op` checks, for the test that it checks them all."""

from pathlib import Path

import pytest

from support import checks

_CHECKED = set()


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: "checked_primitives" in getattr(item, "fixturenames", ()))


@pytest.fixture(autouse=True)
def _record_primitives(monkeypatch):
    """A primitive counts once a result of it is compared with inference, so tests of errors alone do not."""
    built, check_inference = [], checks._check_inference

    class RecordingBuilder(checks.Builder):
        def node(self, primitive, /, *inputs, **attributes):
            built.append((self.schema, primitive))
            return super().node(primitive, *inputs, **attributes)

    def check_and_record(*arguments):
        check_inference(*arguments)
        _CHECKED.add(built[-1])

    monkeypatch.setattr(checks, "Builder", RecordingBuilder)
    monkeypatch.setattr(checks, "_check_inference", check_and_record)


@pytest.fixture
def checked_primitives(request):
    """Pairs of schema and primitive. A test that asks for them runs last."""
    selected = {item.path for item in request.session.items}
    if request.config.option.keyword or not selected >= set(Path(__file__).parent.rglob("test_*.py")):
        pytest.skip("it needs all the operator tests to run first")
    return _CHECKED
