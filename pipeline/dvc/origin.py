"""How another machine can install this very rshd."""

import importlib.metadata
import json
import re
from urllib.parse import urlsplit

# Nothing that YAML, a shell or a workflow expression would read as more than text.
_PLAIN = re.compile(r"[\w.:/@+~%#= -]+", re.ASCII)


def requirement(direct_url: str | None) -> str:
    """From the installer's record (PEP 610), or empty if that names no git server.

    A local path means nothing elsewhere, and the address of an archive often is its own password.
    """
    record = json.loads(direct_url or "{}")
    url, git = urlsplit(record.get("url", "")), record.get("vcs_info", {})
    if git.get("vcs") != "git" or url.scheme not in ("https", "ssh"):
        return ""
    user = "git@" if url.scheme == "ssh" else ""
    folder = f"#subdirectory={record['subdirectory']}" if "subdirectory" in record else ""
    found = f"rshd @ git+{url.scheme}://{user}{url.netloc.rpartition('@')[2]}{url.path}@{git['commit_id']}{folder}"
    return found if _PLAIN.fullmatch(found) else ""


def own_requirement() -> str:
    return requirement(importlib.metadata.distribution("rshd").read_text("direct_url.json"))
