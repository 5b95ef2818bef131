# The paper's settings. Those marked "ours" are our choices where our sources are silent.
task: text
seeds: [42] # ours
steps: 150
problems_per_step: 14
device: cuda
checkpoint_every: 10 # ours
grader: auto # ours
model:
  name: Qwen/Qwen3-4B # the paper also trains 1.7B and 8B
  tuning: lora # ours
  thinking: false # ours
data:
  # The paper trains on MATH and on numeric MMLU-Pro. These copies of MATH and MATH-500 are ours.
  train: {path: DigitalLearningGmbH/MATH-lighteval, split: train}
  eval:
    math500: {path: HuggingFaceH4/MATH-500, split: test}
method:
  arm: rshd
  group_size: 8
  replays: 2
  rounds: 2
  lift_clip: 2.0
  distill_weight: 0.2
  note_words: 80
sampling:
  max_tokens: 3072
  temperature: 1.0 # ours
  note_tokens: 384 # ours
prompts: # ours, as are the default note and revision prompts
  problem: "{{ problem }}\n\nWork step by step, and put the final answer in \\boxed{}."
optimizer: # ours
  name: adamw
  learning_rate: 1e-5
evaluation: # ours
  every: 50
  samples: 4
  split_by: level
