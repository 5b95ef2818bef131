# The plan of the published pilot: `rshd pilot params.yaml`. long_problems.py makes its data.
# One round, since both tests read only the first. The note prompt is the default.
task: text
seeds: [42]
steps: 150
problems_per_step: 48
token_budget: 640
grader: math
model:
  name: HuggingFaceTB/SmolLM3-3B
data:
  train: long.jsonl
method:
  group_size: 4
  replays: 2
  rounds: 1
sampling:
  temperature: 0.7
  max_tokens: 448
prompts:
  problem: "{{ problem }}\n\nWork step by step, briefly, and put the final answer in \\boxed{}."
pilot:
  problems: 48
