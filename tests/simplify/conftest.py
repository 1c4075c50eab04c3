import pytest

from support.simplifying import SIZINGS, Sample


@pytest.fixture(params=SIZINGS)
def g(request):
    return Sample(request.param)
