# Five arms on the control task, compared and gated. Run `dvc repro` in this folder.
# All arms share the preset's optimiser here. benchmarks/arms.py tunes one for each.
# DVC deletes a stage's outputs before it runs, so the evidence lies in runs/ and out/ holds copies.
vars:
  - preset: control

stages:
  inputs:
    desc: Name the settings, code, data and model, so that a change in any of them trains every arm again
    cmd: python arm.py inputs ${preset}
    always_changed: true
    outs:
      - out/inputs.json

  train:
    foreach: [rshd, placebo, shuffled, untested]
    do:
      cmd: python arm.py ${item} ${preset}
      deps:
        - arm.py
        - out/inputs.json
      outs:
        - out/${item}

  grpo:
    desc: Train GRPO until it has generated as many tokens as RSHD did
    cmd: python arm.py grpo ${preset}
    deps:
      - arm.py
      - out/inputs.json
      - out/rshd
    outs:
      - out/grpo

  compare:
    cmd:
      - rshd compare out/rshd out/grpo out/placebo out/shuffled out/untested
      - rshd compare out/rshd out/grpo out/placebo out/shuffled out/untested --json > out/comparison.json
    deps: [out/rshd, out/grpo, out/placebo, out/shuffled, out/untested]
    metrics:
      - out/comparison.json

  gate:
    cmd:
      - rshd audit out/rshd --json > out/audit.json
      - rshd gate out/rshd --audit out/audit.json --against out/grpo --against out/placebo
    always_changed: true
    deps: [acceptance.yaml, out/comparison.json]
    outs:
      - out/audit.json
