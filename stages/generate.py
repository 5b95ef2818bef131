"""Prompts to sample records, for every stage that samples."""

from collections.abc import Sequence

from rshd.schemas.problem import Problem
from rshd.schemas.records import Finish, Grade, Sample
from rshd.stages.policy.interface import Completion, Request, Sampler
from rshd.stages.streams import Stream
from rshd.stages.tasks.interface import Prompt, Prompter, Task

_OVERFLOW = Completion((), (), Finish.OVERFLOW)


def generate(
    sampler: Sampler, prompter: Prompter, prompts: Sequence[tuple[Prompt, Stream]], max_tokens: int
) -> list[Sample]:
    """A prompt is never cut. One that leaves no room in the context is recorded as an overflow."""
    requests = [Request(ids, stream.key, min(max_tokens, prompter.context - len(ids))) for ids, stream in prompts]
    possible = [request for request in requests if request.max_tokens > 0]
    sampled = iter(sampler.sample(possible) if possible else ())
    completions = [next(sampled) if request.max_tokens > 0 else _OVERFLOW for request in requests]
    texts = prompter.decode([completion.ids for completion in completions])
    return [
        Sample(
            prompt_ids=request.prompt,
            ids=completion.ids,
            logprobs=completion.logprobs,
            # A policy with no end token writes to a fixed length, and has then finished.
            finish=completion.finish if prompter.stop_ids or not completion.ids else Finish.STOP,
            text=text,
            entropy=completion.entropy,
        )
        for request, completion, text in zip(requests, completions, texts, strict=True)
    ]


def shown(sample: Sample, prompter: Prompter) -> Sample:
    """As a grader gets it: without control tokens, as in TRL and verl."""
    text = sample.text
    for token in prompter.hidden_tokens:
        text = text.replace(token, "")
    return sample if text == sample.text else sample.model_copy(update={"text": text})


def attempt(
    sampler: Sampler,
    task: Task,
    data: str,
    asks: Sequence[tuple[Problem, Prompt, Sequence[Stream]]],
    max_tokens: int,
) -> list[list[tuple[Sample, Grade]]]:
    """For each problem and prompt, one graded response per stream."""
    prompts = [(prompt, stream) for _, prompt, streams in asks for stream in streams]
    samples = iter(generate(sampler, task.prompter, prompts, max_tokens))
    groups = [(problem, [next(samples) for _ in streams]) for problem, _, streams in asks]
    grades = task.judge.grade(
        data, [(problem, [shown(one, task.prompter) for one in group]) for problem, group in groups]
    )
    return [list(zip(group, graded, strict=True)) for (_, group), graded in zip(groups, grades, strict=True)]
