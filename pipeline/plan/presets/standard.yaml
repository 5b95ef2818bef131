# Your own model on your own data. Name model.name and data.train, and for a held-out score data.eval.
task: text
seeds: [42]
steps: 200
problems_per_step: 16
device: cpu
checkpoint_every: 25
grader: auto
model:
  name: null
  tuning: lora
data:
  train: null
method:
  arm: rshd
  group_size: 8
sampling:
  temperature: 1.0
  max_tokens: 1024
optimizer:
  name: adamw
  learning_rate: 1e-5
evaluation:
  every: 50
  samples: 4
