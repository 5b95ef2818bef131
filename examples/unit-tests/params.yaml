# Code, graded by the share of its unit tests that pass. This runs what the model writes: use a container.
task: text
steps: 50
problems_per_step: 6
model:
  name: HuggingFaceTB/SmolLM2-1.7B-Instruct
data:
  train: tasks.jsonl
grader: rewards.py:tests_passed
grading:
  threshold: 1 # every test
  timeout: 30
method:
  arm: grpo
prompts:
  problem: "{{ problem }} Reply with one block of Python."
sampling:
  max_tokens: 384
