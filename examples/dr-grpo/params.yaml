# Dr. GRPO, which divides neither by a response's length nor by its group's spread; here with a KL term and cosine decay.
task: text
steps: 200
problems_per_step: 16
model:
  name: HuggingFaceTB/SmolLM2-360M-Instruct
data:
  train: builtin:arithmetic
  eval: {path: "builtin:arithmetic", limit: 128}
method:
  arm: grpo
  loss_type: dr_grpo
  scale_rewards: none
  beta: 0.04
  mask_truncated: true
optimizer:
  learning_rate: 5e-5
  schedule: cosine
  warmup_steps: 10
sampling:
  max_tokens: 256
evaluation:
  every: 50
