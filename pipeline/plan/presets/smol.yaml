# A real language model on generated word problems: a few minutes on two cores.
task: text
seeds: [42]
steps: 2
problems_per_step: 4
device: cpu
checkpoint_every: 1
grader: auto
model:
  name: HuggingFaceTB/SmolLM2-135M-Instruct
  tuning: lora
data:
  train: builtin:arithmetic
  eval:
    arithmetic: {path: "builtin:arithmetic", limit: 8, grader: math}
method:
  arm: rshd
  group_size: 8
  replays: 2
  rounds: 2
  lift_clip: 2.0
  distill_weight: 0.2
sampling:
  temperature: 0.7
  max_tokens: 128
  note_tokens: 128
optimizer:
  name: adamw
  learning_rate: 1e-4
evaluation:
  samples: 2
