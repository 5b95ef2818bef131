"""A copy of a run as it stood when it was stopped."""

import shutil

from rshd.receipts import layout
from rshd.receipts.run import Run


def cut(run, folder, first_missing):
    shutil.copytree(run.path, folder)
    (folder / layout.SEAL).unlink()
    paths = [slot.path for slot in run.slots()]
    for path in paths[next(at for at, path in enumerate(paths) if path.endswith(first_missing)) :]:
        shutil.rmtree(folder / path)
    for empty in (*folder.glob("seed-*/*"), *folder.glob("seed-*")):
        if not any(empty.iterdir()):
            empty.rmdir()
    return Run(folder)
