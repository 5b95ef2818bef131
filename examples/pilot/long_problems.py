"""Print the 200 problems of GSM8K's test set whose worked solutions have the most lines.

    python long_problems.py test.jsonl > long.jsonl

`test.jsonl` is from openai/grade-school-math (MIT).
"""

import json
import sys
from pathlib import Path

lines = Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()
print(*sorted(lines, key=lambda line: -json.loads(line)["answer"].count("\n"))[:200], sep="\n")
