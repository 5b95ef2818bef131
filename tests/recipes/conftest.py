import pytest
from honest import quickly


@pytest.fixture(scope="module", autouse=True)
def _quickly():
    with quickly():
        yield
