"""The Triton kernel without a GPU: its bits under the interpreter, and its instructions for two kinds of GPU."""

import os
import re
import subprocess
import sys

import pytest
from harness import ROOT

from rshd.stages.policy.arithmetic import route
from rshd.stages.policy.arithmetic.attention import AttentionSpec

triton = pytest.importorskip("triton", reason="Triton is for Linux only")

# Fused multiply-adds, approximations, flushed subnormals, and arithmetic whose rounding the assembler may choose.
FORBIDDEN = r"\b(?:fma|mad)\S*\.b?f\d|\.approx|\.full|\.ftz|\b(?:add|sub|mul|div)\.b?f\d"


def test_the_interpreter_gives_the_cpus_bits(tiny):
    folders = (
        tiny("gemma2", sliding_window=70),
        tiny("llama", num_attention_heads=6, head_dim=12, hidden_size=36, num_hidden_layers=1),
    )
    environment = os.environ | {"TRITON_INTERPRET": "1", "CUDA_VISIBLE_DEVICES": ""}
    environment["PYTHONPATH"] = os.pathsep.join([str(ROOT / "tests"), *filter(None, [os.environ.get("PYTHONPATH")])])
    script = ROOT / "tests/exact/interpreted.py"
    done = subprocess.run([sys.executable, script, *folders], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert [int(calls) > 5 for calls in done.stdout.split()] == [True, True]


def ptx(capability, spec, longest, **options):
    from triton.backends.compiler import GPUTarget

    from rshd.stages.policy.arithmetic import kernel

    fixed = kernel.constants(spec, heads=8, groups=2, width=128, longest=longest)
    types = dict.fromkeys(["queries", "keys", "values"], "*bf16") | {"table": "*i64", "spans": "i32"}
    signature = {name: "constexpr" if name in fixed else types.get(name, "*fp32") for name in kernel.attend.arg_names}
    source = triton.compiler.ASTSource(kernel.attend, signature, fixed)
    return triton.compile(source, GPUTarget("cuda", capability, 32), kernel.OPTIONS | options).asm["ptx"]


@pytest.fixture(autouse=True)
def _bfloat16_products(monkeypatch, tmp_path):
    monkeypatch.setattr(route, "current", route.Route(kernel=True))
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))


@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize(("spec", "longest"), [(AttentionSpec(0.088), 1), (AttentionSpec(0.088, 4096, 50.0), 64)])
def test_the_ptx_has_no_fused_or_approximate_instruction(capability, spec, longest):
    code = ptx(capability, spec, longest)
    assert f".target sm_{capability}" in code
    assert re.search(r"mma\S*\.f32\.bf16\.bf16", code)
    assert "div.rn.f32" in code
    assert not re.findall(FORBIDDEN, code)


def test_tritons_defaults_would_have_them():
    assert re.search(FORBIDDEN, ptx(80, AttentionSpec(0.088), 1, enable_fp_fusion=True))
