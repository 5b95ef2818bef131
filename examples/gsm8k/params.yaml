# GSM8K with two rewards, as in open-r1: one for the format and one for the answer. Only the answer decides a pass.
task: text
steps: 200
problems_per_step: 16
model:
  name: HuggingFaceTB/SmolLM2-1.7B-Instruct
data:
  train: {path: openai/gsm8k, subset: main, split: train}
  eval: {path: openai/gsm8k, subset: main, split: test, limit: 256}
grader:
  - math
  - {name: "rewards.py:thinks_first", weight: 0.5}
grading:
  pass_by: math
prompts:
  system: 'Reason between <think> and </think>. After that, give the result in \boxed{}.'
sampling:
  max_tokens: 512
evaluation:
  every: 50
  samples: 1
