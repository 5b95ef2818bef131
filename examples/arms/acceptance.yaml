# What the positive control must show. `rshd-grpo` is RSHD minus GRPO, paired by seed.
require:
  level: rules

criteria:
  - {name: five-seeds, metric: seeds, over: comparison, min: 5}
  - {name: learns, metric: eval_pass_rate, over: mean, min: 0.75}
  - {name: beats-chance, metric: chance_beaten, min: 1}

  - {name: beats-grpo, metric: rshd-grpo.token_ratio, over: comparison, max: 1.02}
  - {name: beats-grpo, metric: rshd-grpo.eval.test.pass_rate.difference, over: comparison, min: 0.2}
  - {name: beats-grpo, metric: rshd-grpo.eval.test.pass_rate.low, over: comparison, min: 1e-9}

  - {name: beats-placebo, metric: rshd-placebo.eval.test.pass_rate.difference, over: comparison, min: 0.3}
  - {name: beats-placebo, metric: rshd-placebo.eval.test.pass_rate.low, over: comparison, min: 1e-9}
