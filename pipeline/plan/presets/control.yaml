# A positive control: a task constructed so that the right note can be read only from the failed attempt.
task: text
seeds: [42]
steps: 30
problems_per_step: 12
device: cpu
checkpoint_every: 100
grader: exact
model:
  name: builtin:control
  tuning: full
data:
  train: builtin:control
  eval: builtin:control
method:
  arm: rshd
  group_size: 4
  replays: 2
  rounds: 2
  lift_clip: 2.0
  distill_weight: 0.2
  note_words: 10
sampling:
  temperature: 1.0
  max_tokens: 12
  note_tokens: 12
# The base model knows these sentences and no others.
prompts:
  problem: "{{ problem }}"
  note: "{{ problem }} This failed: {{ response }} Write a note."
  revision: "Useless: {{ note }} {{ problem }} This failed: {{ response }} Write a note."
  replay: "Note: {{ note }} {{ problem }}"
  placebo: Read again and check each step.
optimizer:
  name: adamw
  learning_rate: 0.001
evaluation:
  every: 10
  samples: 2
  split_by: habit
