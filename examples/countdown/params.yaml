# Countdown on a base model: a plain prompt, and a response that begins inside a thought.
# A puzzle has many solutions and so no reference answer, which is why the run brings its own screen.
task: text
steps: 200
problems_per_step: 16
model:
  name: HuggingFaceTB/SmolLM2-1.7B
data:
  train: puzzles.jsonl # from `python puzzles.py > puzzles.jsonl`
grader: rewards.py:score
grading:
  threshold: 1 # a well-formed miss earns 0.1, and is no pass
  screen: rewards.py:gives_it_away
prompts:
  format: plain
  problem: "Puzzle: {{ problem }} Write the expression between <answer> and </answer>.\nSolution:"
  prefill: " <think>"
sampling:
  max_tokens: 512
