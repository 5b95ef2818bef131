import pytest
from harness import unpack


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    """Every run of a released version, unpacked. Shared: copy what is to be changed."""
    folder = tmp_path_factory.mktemp("stored")
    for name in ("format-1", "format-1-graders", "format-1-project", "format-2"):
        unpack(f"tests/fixtures/{name}.tar.xz", folder)
    (run,) = (folder / "project/runs").iterdir()
    (folder / "reproduced").symlink_to(run)
    return folder
