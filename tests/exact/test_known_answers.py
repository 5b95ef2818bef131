"""A device that gets the arithmetic wrong takes a slower route to the same bits, or is refused."""

import pytest
import torch
from plain_policy import mixed_requests, moved_policy, pairs_of, scored, settings

from rshd.schemas.errors import Refused
from rshd.stages.policy import known_answers
from rshd.stages.policy.arithmetic import products, route
from rshd.stages.policy.model import compiled


@pytest.fixture(autouse=True)
def _fresh_route(monkeypatch):
    monkeypatch.setattr(route, "current", route.Route())
    known_answers.verified_route.cache_clear()
    yield
    known_answers.verified_route.cache_clear()


def work(folder, precision="bfloat16"):
    policy, requests = moved_policy(settings(folder, precision=precision), folder), mixed_requests(max_tokens=5)
    completions = policy.sample(requests)
    return completions, scored(policy, pairs_of(requests, completions))[1].tolist()


def rounding_halfway(faulty):
    """A kernel that splits a long sum in two, and rounds each half one bit too short for the largest sums."""
    real = products.matmul

    def matmul(a, b, narrow, rounded):
        if route.current.carrier not in faulty or a.shape[-1] < 2048:
            return real(a, b, narrow, rounded)
        halves = [real(x, y, narrow, False) for x, y in zip(a.chunk(2, -1), b.chunk(2, -2), strict=True)]
        sums = sum((half / 4).round() * 4 for half in halves)
        return sums.bfloat16() if narrow and rounded else sums

    return matmul


@pytest.mark.parametrize(
    ("faulty", "taken"), [([torch.bfloat16], torch.float32), ([torch.bfloat16, torch.float32], torch.float64)]
)
def test_a_kernel_that_rounds_is_passed_over(faulty, taken, tiny, monkeypatch):
    folder = tiny(hidden_size=256, intermediate_size=256, initializer_range=0.05)
    expected = work(folder)
    known_answers.verified_route.cache_clear()
    monkeypatch.setattr(products, "matmul", rounding_halfway(faulty))
    assert work(folder) == expected
    assert route.current.carrier == taken


def test_a_device_with_no_right_route_is_refused(tiny, monkeypatch):
    monkeypatch.setattr(products, "matmul", rounding_halfway([torch.float64]))
    with pytest.raises(Refused, match="matrix products round"):
        work(tiny(), "float32")


def test_flushing_subnormal_numbers_is_refused(tiny):
    folder = tiny()
    if not torch.set_flush_denormal(True):
        pytest.skip("this processor cannot flush subnormal numbers")
    try:
        with pytest.raises(Refused, match="not the known ones"):
            work(folder)
    finally:
        torch.set_flush_denormal(False)


def off_by_one_bit(graph, *_):
    def run(*arguments):
        return [one.nextafter(one * 2) if one.dtype == torch.float32 else one for one in graph.forward(*arguments)]

    return run


def no_compiler(*_):
    raise RuntimeError("no working C++ compiler")


@pytest.mark.parametrize("compiler", [off_by_one_bit, no_compiler])
def test_a_faulty_or_missing_compiler_changes_no_bit(compiler, tiny, monkeypatch):
    expected = work(tiny())
    monkeypatch.setenv("RSHD_COMPILE", "1")
    monkeypatch.setattr("torch._inductor.compile", compiler)
    torch.compiler.reset()
    try:
        assert work(tiny()) == expected
    finally:
        torch.compiler.reset()
    assert not route.current.compiled


@pytest.mark.parametrize(
    ("architecture", "kinds"),
    [
        ("gemma2", 2),
        ("gpt2", 2),
        ("gpt_neox", 1),
        ("qwen3", 1),
        ("mistral3", 1),
        ("gemma4_unified", 2),
        ("qwen3_5", 1),
    ],
)
def test_a_decoder_layer_traces_as_one_graph_for_all_layers_and_sizes(architecture, kinds, tiny, monkeypatch):
    """A new transformers can break this. The compiler itself is left out, since it is slow."""
    folder, graphs = tiny(architecture), []
    policy, requests = moved_policy(settings(folder, precision="bfloat16"), folder, ()), mixed_requests(max_tokens=4)
    expected, real = policy.sample(requests), route.run_compiled

    def layers_only(function, dynamic, *arguments, **options):
        if function is compiled._forward:
            return real(function, dynamic, *arguments, **options)
        return function(*arguments, **options)

    monkeypatch.setattr("torch._inductor.compile", lambda graph, *_: graphs.append(graph) or graph.forward)
    monkeypatch.setattr(route, "run_compiled", layers_only)
    route.current.compiled = True
    torch.compiler.reset()
    try:
        assert policy.sample(requests) == expected
    finally:
        torch.compiler.reset()
    # Layers are of one kind unless they differ in their window, their scale or their source of keys.
    assert (route.current.compiled, len(graphs)) == (True, kinds)


def test_code_that_one_thread_compiled_gives_the_same_bits_on_two():
    """The compiler's cache hands it on. A single row leaves scalar work between the parallel loops."""
    row, threads = torch.linspace(-1, 2, 32, dtype=torch.float64)[None], torch.get_num_threads()
    expected = products.by_length(row, False)
    route.current.compiled = True
    try:
        torch.set_num_threads(1)
        for _ in range(5):
            products.by_length(row, False)
        torch.set_num_threads(2)
        found = [products.by_length(row, False) for _ in range(200)]
    finally:
        torch.set_num_threads(threads)
        torch.compiler.reset()
    assert route.current.compiled
    assert all(all(map(torch.equal, one, expected)) for one in found)
