"""Every setting of a run. The resolved form is stored in the plan."""

from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from rshd.schemas.base import Count, Positive, Settings
from rshd.schemas.data import DataConfig, DataSource
from rshd.schemas.graders import BUILT_IN, Graders, items_of, labelled

DIAGNOSTIC_MAX_STEPS = 8
MAX_UPDATES = 50_000

Precision = Literal["float64", "float32", "bfloat16"]
Rate = Annotated[float, Field(gt=0, strict=True)]
NonNegative = Annotated[float, Field(ge=0, strict=True)]
Decay = Annotated[float, Field(ge=0, lt=1, strict=True)]


class Arm(StrEnum):
    RSHD = "rshd"
    GRPO = "grpo"
    PLACEBO = "placebo"
    SHUFFLED = "shuffled"
    UNTESTED = "untested"


class ModelConfig(Settings):
    name: str | None = None
    """A hub name, a folder, or `builtin:control`."""
    revision: str | None = None
    """Hub branch, tag or commit."""
    precision: Precision | None = None
    """Of the matrix products; each is exact. By default bfloat16, and for the diagnostic float64."""
    tuning: Literal["lora", "full"] = "lora"
    """Train adapters on every linear layer but the head, or all weights."""
    lora_rank: Positive = 16
    """Rank of each adapter."""
    lora_alpha: Rate = 32.0
    """Adapters are scaled by alpha / rank."""
    adapter: str | None = None
    """The folder of a peft LoRA adapter to start from. It sets the rank and alpha."""
    thinking: bool = False
    """Let a thinking model think before it answers. Notes are always written without."""


class GradingConfig(Settings):
    pass_by: str | None = None
    """The item of a list of graders that decides pass or fail."""
    threshold: Annotated[float, Field(strict=True)] | None = None
    """That item passes a response by giving at least this much. Not needed if it gives only -1, 0 and 1."""
    screen: str | None = None
    """`FILE.py:NAME` of a function that finds leaks in notes, in place of the built-in screen."""
    timeout: Annotated[Rate, Field(le=3600)] = 5.0
    """Seconds allowed for one response or note."""


class MethodConfig(Settings):
    arm: Arm = Arm.RSHD
    """The method, or one of its controls."""
    group_size: Annotated[Positive, Field(ge=2, le=1024)] = 8
    """n: responses per problem."""
    replays: Annotated[Positive, Field(le=1024)] = 2
    """k: replays per note."""
    rounds: Literal[1, 2] = 2
    """With 2, a note that was not admitted gets one more try."""
    lift_clip: Rate = 2.0
    """c: upper bound of a token's weight."""
    distill_weight: NonNegative = 0.2
    """lambda: weight of the distillation term."""
    note_words: Positive = 80
    """A longer note is malformed."""
    loss_type: Literal["grpo", "dapo", "dr_grpo"] = "grpo"
    """What each token's part in the GRPO term is divided by, as in TRL."""
    scale_rewards: Literal["group", "batch", "none"] | None = None
    """As in TRL. When unset, by the group's population standard deviation."""
    beta: NonNegative = 0.0
    """Weight of the KL term, against the weights that training began with."""
    mask_truncated: bool = False
    """Leave cut-off rollouts out of the loss."""
    match_tokens: str | None = None
    """A sealed run. `steps` is then set so that GRPO generates as many tokens as that run did."""

    @property
    def round_numbers(self) -> range:
        return range(0) if self.arm is Arm.GRPO else range(1, self.rounds + 1)


class SamplingConfig(Settings):
    temperature: Rate = 1.0
    """Shared by sampler, teacher and student."""
    max_tokens: Positive = 512
    """Longest response."""
    note_tokens: Positive = 384
    """For all that the writer writes. A note that has not ended by then is malformed."""
    stop_ids: tuple[Count | str, ...] = ()
    """More tokens that end a response, by id or by text."""


# Writers overshoot the length that they are asked for, so this asks for half of the limit.
_NOTE_FORM = (
    "The note is one or two sentences, at most {{ (words + 1) // 2 }} words, that name the core mistake and say what "
    "to do instead. It must not solve the problem or give an answer. End your reply with it, in this form: "
    "<note>your note</note>"
)


class PromptConfig(Settings):
    """Jinja templates. Each is the text itself, or the path of a file."""

    format: Literal["auto", "chat", "plain"] = "auto"
    """`plain` gives the model a prompt as it is. `auto` does so if it is already rendered, or there is no template."""
    prefill: str = ""
    """The opening of the response, for problems that bring none."""
    system: str | None = None
    """System message, for problems that bring none."""
    problem: str = "{{ problem }}"
    """The plain prompt."""
    note: str = (
        "Here is a problem and an attempt that was graded as wrong.\n\n"
        "Problem:\n{{ problem }}\n\nAttempt:\n{{ response }}\n\n"
        "First check the attempt, in a few sentences, and find where it goes wrong. "
        "Then write a note for someone about to try this problem. " + _NOTE_FORM
    )
    """Asks for a note."""
    revision: str = (
        "Here is a problem and a note that was meant to help with it.\n\n"
        "Problem:\n{{ problem }}\n\nNote:\n{{ note }}\n\n"
        "With this note, {{ passes }} of {{ replays }} new attempts were right, which is no improvement.\n\n"
        "{% for excerpt in excerpts %}A wrong attempt:\n{{ excerpt }}\n\n{% endfor %}"
        "First check the attempts, in a few sentences, and find where they go wrong. "
        "Then write a better note. " + _NOTE_FORM
    )
    """Asks for a revised note."""
    replay: str = "{{ problem }}\n\nKeep this in mind, without mentioning it: {{ note }}"
    """The plain prompt, as `problem`, with a note."""
    placebo: str = "Read the problem again, work carefully, and check each step before answering."
    """The placebo arm's note."""
    excerpt_characters: Positive = 600
    """How much of a failed replay's end the reviser sees."""


class OptimizerConfig(Settings):
    name: Literal["adamw", "sgd"] = "adamw"
    """SGD has no momentum."""
    learning_rate: Rate = 1e-5
    """At its peak."""
    schedule: Literal["constant", "linear", "cosine"] = "constant"
    """How the rate falls after the warm-up, as in transformers."""
    warmup_steps: Count = 0
    """Over which the rate rises from 0."""
    schedule_steps: Positive | None = None
    """The schedule's whole length, if the run is to be continued. By default it ends with the run."""
    betas: tuple[Decay, Decay] = (0.9, 0.999)
    """AdamW's decay rates."""
    epsilon: Rate = 1e-8
    """AdamW's epsilon."""
    weight_decay: NonNegative = 0.0
    """Of the trained parameters."""
    max_grad_norm: Rate = 1.0
    """The gradient's norm is clipped to this."""


class EvaluationConfig(Settings):
    every: Positive | None = None
    """Steps between evaluations. There is always one before training and one at the end."""
    samples: Annotated[Positive, Field(le=1024)] = 4
    """Responses per problem: the k of pass@k."""
    split_by: str | None = None
    """A column, such as `level`, by which results are also given."""


class PilotConfig(Settings):
    problems: Positive | None = None
    """How many `rshd pilot` tries, rounded up to whole steps. By default 128, or the training's if that is fewer."""
    training_steps: Positive | None = None
    """Makes the run a pilot, which changes no weight, of a training this long. `rshd pilot` fills it in."""


class Config(Settings):
    model_config = ConfigDict(serialize_by_alias=True)

    task: Literal["diagnostic", "text"] = "text"
    """The built-in mechanism check, or a language model on text."""
    seeds: Annotated[tuple[Count, ...], Field(min_length=1, max_length=1000)] = (42,)
    """Each seed is a separate training from the same base model."""
    steps: Annotated[Positive, Field(le=9999)] = 10
    """Optimiser updates per seed."""
    problems_per_step: Annotated[Positive, Field(le=100_000)] = 8
    """Groups per update."""
    device: Literal["cpu", "cuda"] = "cpu"
    """Never chosen for you."""
    grader: Graders = "auto"
    """`math`, `exact`, `choice`, `FILE.py:NAME`, or a weighted list. `auto` picks a built-in one from the answers."""
    parent: str | None = None
    """A sealed run whose final weights this one starts from."""
    continues: bool = Field(default=False, alias="continue")
    """Take over the parent's optimiser too, as if it had had more steps."""
    steps_before: Count = 0
    """Its ancestors' steps, after which the order of problems and the noise go on. Planning fills it in."""
    optimizer_steps_before: Count = 0
    """Those among them that its optimiser has taken. Planning fills it in."""
    token_budget: Annotated[Positive, Field(ge=16)] | None = None
    """Bounds memory, and changes no result. By default set by device."""
    checkpoint_every: Positive = 10
    """Steps between kept checkpoints. The last step's is always kept."""
    model: ModelConfig = Field(default_factory=ModelConfig)
    data: DataConfig = Field(default_factory=DataConfig)
    grading: GradingConfig = Field(default_factory=GradingConfig)
    method: MethodConfig = Field(default_factory=MethodConfig)
    sampling: SamplingConfig = Field(default_factory=SamplingConfig)
    prompts: PromptConfig = Field(default_factory=PromptConfig)
    optimizer: OptimizerConfig = Field(default_factory=OptimizerConfig)
    evaluation: EvaluationConfig = Field(default_factory=EvaluationConfig)
    pilot: PilotConfig = Field(default_factory=PilotConfig)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(set(self.seeds)) != len(self.seeds):
            raise ValueError("seeds: each seed may appear once")
        if len(self.seeds) * self.steps > MAX_UPDATES:
            raise ValueError(f"steps: a run holds at most {MAX_UPDATES} steps over all its seeds")
        if self.method.match_tokens and self.method.arm is not Arm.GRPO:
            raise ValueError("method.match_tokens plans a GRPO run; set method.arm=grpo as well")
        if self.continues and not self.parent:
            raise ValueError("continue needs the run to go on from; set parent=RUN as well")
        if self.model.adapter and (self.parent or self.model.tuning == "full"):
            raise ValueError(
                "model.adapter is where LoRA training starts, so it goes with neither parent nor full tuning"
            )
        self._check_schedule()
        self._check_pilot()
        self._check_graders()
        if self.task == "text":
            if not (self.model.name and self.data.train):
                raise ValueError("a text task needs model.name and data.train")
        elif self.steps > DIAGNOSTIC_MAX_STEPS:
            raise ValueError(f"steps: the diagnostic takes at most {DIAGNOSTIC_MAX_STEPS}, found {self.steps}")
        elif self.model.name or self.data.train or self.data.eval or self.grader != "auto" or self.model.adapter:
            raise ValueError("the diagnostic has its own model, data and grader; start from --preset smol")
        return self

    def _check_schedule(self) -> None:
        length, needed = self.optimizer.schedule_steps, self.optimizer_steps_before + self.steps
        if self.optimizer.schedule == "constant" or not self.trains:
            return
        if length is None and self.continues:
            raise ValueError(
                "continue: the parent's learning rate has decayed to 0; set optimizer.schedule_steps to start it again"
            )
        if length is not None and length < needed:
            raise ValueError(f"optimizer.schedule_steps: the rate is 0 after {length} steps, but training has {needed}")

    def _check_pilot(self) -> None:
        if self.trains:
            return
        if self.method.replays < 2:
            raise ValueError("a pilot judges a note by a replay that did not admit it; set method.replays=2 or more")
        if self.method.arm is Arm.GRPO or len(self.seeds) > 1 or self.data.eval:
            raise ValueError("a pilot has notes, one seed and no held-out set; `rshd pilot` plans one")

    def _check_graders(self) -> None:
        pass_by, used = self.grading.pass_by, [one.grader or self.grader for one in self.sources.values()]
        if any(len(labelled(graders)) < len(items_of(graders)) for graders in used):
            raise ValueError("grader: two items have one name; list each once, or rename a function")
        names = {name for graders in used for label, item in labelled(graders).items() for name in (label, item.name)}
        if pass_by and pass_by not in names and not (pass_by in BUILT_IN and "auto" in names):
            raise ValueError(
                f"grading.pass_by: no grader is called {pass_by!r}; choose among {', '.join(sorted(names))}"
            )

    @property
    def sources(self) -> dict[str, DataSource]:
        """The data by the name that it has in a run: `train`, and `eval-NAME` for each held-out set."""
        held_out = {f"eval-{name}": source for name, source in sorted(self.data.eval.items())}
        return ({"train": self.data.train} if self.data.train else {}) | held_out

    @property
    def user_functions(self) -> list[str]:
        """Each `FILE.py:NAME` that the run calls."""
        items = [item.name for one in self.sources.values() for item in items_of(one.grader or self.grader)]
        return [
            name for name in dict.fromkeys([*items, self.grading.screen]) if name and name not in (*BUILT_IN, "auto")
        ]

    @property
    def precision(self) -> Precision:
        return self.model.precision or ("float64" if self.task == "diagnostic" else "bfloat16")

    @property
    def trains(self) -> bool:
        """A pilot does not: it scores each step's batch, and takes no gradient."""
        return self.pilot.training_steps is None

    def evaluates(self, step: int) -> bool:
        return bool(self.data.eval) and (step == self.steps or step % (self.evaluation.every or self.steps) == 0)

    def keeps_checkpoint(self, step: int) -> bool:
        return self.trains and (step == self.steps or step % self.checkpoint_every == 0)
