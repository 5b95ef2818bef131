# What `rshd gate` holds a run to. Bounds are inclusive, and apply to each seed unless `over` says otherwise.
require:
  commit: true
  clean: true
  # level: updates # or files, rules, samples. When unset, no check of rules that the gate can make may fail
  verified: [] # any of: commit, data, signature, plan

criteria:
  # Every update has a finite, non-zero gradient and moves the parameters. A language model's step may have
  # nothing to learn from, and only then may it stand still.
  - {name: 1-gradient, metric: updates_unmoved, max: 0, task: diagnostic}
  - {name: 1-gradient, metric: updates_stalled, max: 0}
  - {name: 1-gradient, metric: parameter_delta_l2, min: 1e-12, task: diagnostic}

  # L_aux agrees with an independent scalar computation. Losses are summed in float64 at every precision.
  - {name: 2-aux-loss, metric: aux_loss_error, max: 1e-12}
  - {name: 2-aux-loss, metric: probe_aux_loss_error, max: 1e-12}

  # With nothing admitted, L_aux is exactly 0.
  - {name: 3-nothing-admitted, metric: empty_aux_loss, max: 0}
  - {name: 3-nothing-admitted, metric: probe_empty_aux_loss, max: 0}

  # A tie is rejected, and so is a leaking note whose replays would all pass. A strict gain is admitted.
  - {name: 4-strict-admission, metric: probe_ties_admitted, max: 0}
  - {name: 4-strict-admission, metric: probe_leaks_admitted, max: 0}
  - {name: 4-strict-admission, metric: probe_gains_admitted, min: 1}

  # The weights stand still from a step's first sample to its scoring, so sampler and trainer agree on each
  # response's mean log-prob, bit for bit. No gradient flows through the teacher or the weights w.
  - {name: 5-frozen-teacher, metric: updates_on_changed_weights, max: 0}
  - {name: 5-frozen-teacher, metric: logprob_drift, max: 0, exact: true}
  - {name: 5-frozen-teacher, metric: teacher_gradients, max: 0}
  - {name: 5-frozen-teacher, metric: probe_gradient_leak, max: 1e-12}

  # The writer's input is the same when the reference is swapped for another.
  - {name: 6-blind-writer, metric: probe_writer_inputs, min: 1, max: 1}

  # Every failed rollout has its note, and every note one outcome: written = admitted + rejected.
  - {name: 7-every-note-kept, metric: notes_missing, max: 0}
  - {name: 7-every-note-kept, metric: notes_undecided, max: 0}

  # Failures and timeouts of the grader and the screen are rare.
  - {name: grader-failures, metric: grader_failure_share, max: 0.02}
  - {name: screen-failures, metric: screen_failure_share, max: 0.02}

  # Any metric of `rshd show --all` can be bounded, for example:
  # - {metric: eval_pass_rate, over: mean, min: 0.5}
