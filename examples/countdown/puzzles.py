"""Print solvable puzzles, as JSON Lines."""

import json
import operator
import random
from functools import reduce

draw, seen = random.Random(0), set()
while len(seen) < 2000:
    numbers = [draw.randint(1, 30) for _ in range(3)]
    target = reduce(lambda a, b: draw.choice([operator.add, operator.sub, operator.mul])(a, b), numbers)
    numbers.sort()
    if 0 < target <= 100 and (*numbers, target) not in seen:
        seen.add((*numbers, target))
        prompt = f"Make {target} from {', '.join(map(str, numbers))} with + - * /, using each number once."
        print(json.dumps({"prompt": prompt, "numbers": numbers, "goal": target}))
