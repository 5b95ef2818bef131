"""TRL's and verl's settings, and what each is here. docs/recipes.md has the same table."""

from typing import Any

_ACTOR, _ROLLOUT = "actor_rollout_ref.actor.", "actor_rollout_ref.rollout."

# Ours, or else why there is none; then TRL's names, and verl's.
TABLE: tuple[tuple[str, tuple[str, ...], tuple[str, ...]], ...] = (
    ("`model.name`", ("model_name_or_path",), ("actor_rollout_ref.model.path",)),
    ("`model.revision`", ("model_revision",), ()),
    ("`model.precision`", ("bf16", "dtype"), (f"{_ROLLOUT}dtype",)),
    ("`model.tuning`", ("use_peft", "peft_config"), ()),
    ("`model.lora_rank`", ("lora_r",), ("actor_rollout_ref.model.lora_rank",)),
    ("`model.lora_alpha`", ("lora_alpha",), ("actor_rollout_ref.model.lora_alpha",)),
    ("`model.thinking`", ("chat_template_kwargs",), ("data.apply_chat_template_kwargs",)),
    ("`data.train`", ("dataset_name", "train_dataset"), ("data.train_files",)),
    ("`data.train.prompt_column`", (), ("data.prompt_key",)),
    ("`data.eval`", ("eval_dataset",), ("data.val_files",)),
    ("`grader`", ("reward_funcs", "reward_weights"), ("custom_reward_function.path", "custom_reward_function.name")),
    ("`prompts.system`", ("system_prompt",), ()),
    ("`seeds`", ("seed",), ("data.seed",)),
    ("`steps`", ("max_steps", "num_train_epochs"), ("trainer.total_training_steps", "trainer.total_epochs")),
    (
        "`problems_per_step`, which counts problems, not responses",
        ("generation_batch_size", "gradient_accumulation_steps"),
        ("data.train_batch_size",),
    ),
    (
        "`token_budget`, which changes no result",
        ("per_device_train_batch_size", "gradient_checkpointing"),
        (f"{_ACTOR}ppo_micro_batch_size_per_gpu", f"{_ACTOR}ppo_max_token_len_per_gpu"),
    ),
    ("`method.group_size`", ("num_generations",), (f"{_ROLLOUT}n",)),
    ("`method.arm=grpo`", (), ("algorithm.adv_estimator",)),
    ("`method.loss_type`: `grpo`, `dapo` or `dr_grpo`", ("loss_type",), (f"{_ACTOR}loss_agg_mode",)),
    ("`method.scale_rewards`", ("scale_rewards",), ("algorithm.norm_adv_by_std_in_grpo",)),
    ("`method.beta`", ("beta",), (f"{_ACTOR}use_kl_loss", f"{_ACTOR}kl_loss_coef")),
    ("`method.mask_truncated`", ("mask_truncated_completions",), ()),
    ("`sampling.max_tokens`", ("max_completion_length",), ("data.max_response_length",)),
    ("`sampling.temperature`", ("temperature",), (f"{_ROLLOUT}temperature",)),
    ("`sampling.stop_ids`", ("generation_kwargs",), ()),
    ("`optimizer.name`", ("optim",), ()),
    ("`optimizer.learning_rate`", ("learning_rate",), (f"{_ACTOR}optim.lr",)),
    ("`optimizer.schedule`", ("lr_scheduler_type",), (f"{_ACTOR}optim.lr_scheduler_type",)),
    ("`optimizer.warmup_steps`", ("warmup_steps", "warmup_ratio"), (f"{_ACTOR}optim.lr_warmup_steps",)),
    ("`optimizer.betas`", ("adam_beta1", "adam_beta2"), (f"{_ACTOR}optim.betas",)),
    ("`optimizer.epsilon`", ("adam_epsilon",), ()),
    ("`optimizer.weight_decay`", ("weight_decay",), (f"{_ACTOR}optim.weight_decay",)),
    ("`optimizer.max_grad_norm`", ("max_grad_norm",), (f"{_ACTOR}grad_clip",)),
    ("`checkpoint_every`", ("save_steps",), ("trainer.save_freq",)),
    ("`evaluation.every`", ("eval_steps",), ("trainer.test_freq",)),
    ("`evaluation.samples`", ("num_generations_eval",), (f"{_ROLLOUT}val_kwargs.n",)),
    ("`rshd resume`, or `parent` with `continue`", ("resume_from_checkpoint",), ("trainer.resume_mode",)),
    ("`--out`", ("output_dir",), ("trainer.default_local_dir",)),
    ("`--log`", ("report_to",), ("trainer.logger",)),
    (
        "Lacking: there is one update a step, so nothing is ever clipped",
        ("num_iterations", "epsilon", "epsilon_high", "importance_sampling_level"),
        (f"{_ACTOR}ppo_epochs", f"{_ACTOR}ppo_mini_batch_size", f"{_ACTOR}clip_ratio"),
    ),
    (
        "Lacking: tokens are drawn from the whole distribution",
        ("top_p", "top_k", "min_p", "repetition_penalty"),
        (f"{_ROLLOUT}top_p", f"{_ROLLOUT}top_k"),
    ),
    ("Lacking: no prompt is ever cut", ("max_prompt_length",), ("data.max_prompt_length", "data.truncation")),
    (
        "Lacking: the KL term is in the loss, against fixed weights",
        ("sync_ref_model",),
        ("algorithm.use_kl_in_reward",),
    ),
    ("Lacking: entropy is reported, and not trained on", ("top_entropy_quantile",), (f"{_ACTOR}entropy_coeff",)),
    ("Lacking: groups are never drawn again", (), ("algorithm.filter_groups",)),
    (
        "Lacking: adapters go on every linear layer, without dropout",
        ("lora_target_modules", "lora_dropout"),
        ("actor_rollout_ref.model.target_modules",),
    ),
    ("Lacking: rshd has its own exact sampler", ("use_vllm",), (f"{_ROLLOUT}name",)),
    (
        "Lacking: tools, several turns and reward models",
        ("tools", "reward_processing_classes"),
        (f"{_ROLLOUT}multi_turn", "reward_model.enable"),
    ),
)


def _keys(key: str, value: Any) -> list[str]:
    below = value.items() if isinstance(value, dict) else ()
    return [key, *(one for name, inner in below for one in _keys(f"{key}.{name}", inner))]


def advice(key: str, value: Any) -> str | None:
    """For an unknown key that is, or holds, one of theirs. A name of TRL's is known in whichever section it was put."""
    for found in _keys(key, value):
        for ours, trl, verl in TABLE:
            if found in verl or (found == key and key.rpartition(".")[2] in trl):
                here = f"here it is {ours}" if ours.startswith("`") else f"rshd has none. {ours}"
                return f"unknown key '{found}', which is {'verl' if found in verl else 'TRL'}'s; {here}"
    return None
