# A mechanism check on random tokens. It is no evidence of reflection or reasoning.
task: diagnostic
seeds: [42, 43, 44]
steps: 3
problems_per_step: 5
device: cpu
checkpoint_every: 1
method:
  arm: rshd
  group_size: 8
  replays: 2
  rounds: 1
  lift_clip: 2.0
  distill_weight: 0.2
  note_words: 80
  loss_type: grpo
  beta: 0.0
  mask_truncated: false
sampling:
  temperature: 1.0
  max_tokens: 3
  note_tokens: 2
optimizer:
  name: sgd
  learning_rate: 0.06
  max_grad_norm: 10.0
  schedule: constant
  warmup_steps: 0
  epsilon: 1e-08
  weight_decay: 0.0
