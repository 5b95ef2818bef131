"""Sampling and one training step of a Llama, written from docs/arithmetic.md alone. It shares no code with rshd.

Each layer returns its result and its backward pass: a function from `dy` to `dx` that adds the parameters' terms.
"""

import math
from collections import defaultdict
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from second_arithmetic import Arithmetic, cuts, draw, frequencies, key_of, logprobs, rounded, row_sum, uniform

PACK, CHUNK = 1024, 128
EMBEDDING = "model.embed_tokens.weight"


class Sequence(NamedTuple):
    prompt: tuple[int, ...]
    response: tuple[int, ...]
    advantage: float | None = None
    """Of a rollout."""
    teacher: np.ndarray | None = None
    """Of a picked replay."""


class Pack:
    def __init__(self):
        self.sequences, self.tokens, self.positions = [], [], []
        self.suffixes = []
        """For each sequence, its rows of `x`."""
        self.segments = []
        """The rows of each segment's queries, and those of its keys."""
        self.prefixes = {}

    def cost(self, sequence):
        return len(sequence.response) + (0 if sequence.prompt in self.prefixes else len(sequence.prompt) - 1)

    def add(self, sequence):
        prompt = sequence.prompt
        if prompt not in self.prefixes:
            self.prefixes[prompt] = self.add_segment(prompt[:-1], [])
        self.sequences.append(sequence)
        self.suffixes.append(self.add_segment(prompt[-1:] + sequence.response[:-1], self.prefixes[prompt]))

    def add_segment(self, tokens, before):
        rows = list(range(len(self.tokens), len(self.tokens) + len(tokens)))
        self.tokens += tokens
        self.positions += range(len(before), len(before) + len(tokens))
        self.segments.append((rows, before + rows))
        return rows


def packs_of(sequences):
    prompts = list(dict.fromkeys(sequence.prompt for sequence in sequences))
    packs = []
    for sequence in sorted(sequences, key=lambda one: (-len(one.prompt), prompts.index(one.prompt))):
        if not packs or len(packs[-1].tokens) + packs[-1].cost(sequence) > PACK:
            packs.append(Pack())
        packs[-1].add(sequence)
    return packs


def advantages(rewards):
    mean = math.fsum(rewards) / len(rewards)
    deviation = math.sqrt(math.fsum((reward - mean) * (reward - mean) for reward in rewards) / len(rewards))
    return [(reward - mean) / (deviation + 1e-6) for reward in rewards]


def adapter(layer, matrix):
    return f"base_model.model.{layer}.lora_{matrix}.default.weight"


class Llama(Arithmetic):
    """`config` is the run's, `shape` the model's config.json, and `base` its tensors."""

    def __init__(self, config, shape, base, seed):
        super().__init__(config.model.precision)
        self.config, self.shape = config, shape
        self.lora = config.model.tuning == "lora"
        self.base = {name: self.F(tensor) for name, tensor in base.items()}
        self.weights = dict(self.first_adapters(seed)) if self.lora else self.base
        self.mean, self.variance, self.steps = defaultdict(int), defaultdict(int), 0
        self.sums = {}
        self.frequency = frequencies(shape["rope_parameters"]["rope_theta"], shape["head_dim"] // 2)

    def first_adapters(self, seed):
        rank = self.config.model.lora_rank
        for layer in (name.removesuffix(".weight") for name in self.base if name.endswith("_proj.weight")):
            outputs, inputs = self.base[f"{layer}.weight"].shape
            key = key_of(f"rshd/{seed}/init/{adapter(layer, 'A')}")
            down = np.float32([(uniform(key, i) * 2 - 1) * (1 / math.sqrt(inputs)) for i in range(rank * inputs)])
            yield adapter(layer, "A"), self.F(down).reshape(rank, inputs)
            yield adapter(layer, "B"), np.zeros((outputs, rank), self.F)

    def parameter(self, name):
        return (self.base if self.lora else self.weights)[name]

    def add_term(self, name, term):
        if name in self.sums:
            self.sums[name] += rounded(term * 2**44)

    def linear(self, x, *layers):
        parts = [self.parameter(f"{layer}.weight") for layer in layers]
        W, ends = np.concatenate(parts), np.cumsum([len(part) for part in parts])
        outputs = [slice(end - len(part), end) for end, part in zip(ends, parts, strict=True)]
        if self.lora:
            rank = self.config.model.lora_rank
            s, ranks = self.config.model.lora_alpha / rank, cuts(rank * len(layers), rank)
            A = np.concatenate([self.weights[adapter(layer, "A")] for layer in layers])
            B = np.zeros((len(W), len(A)), self.F)
            for layer, rows, columns in zip(layers, outputs, ranks, strict=True):
                B[rows, columns] = self.weights[adapter(layer, "B")] * s
            W = W + self.times(B, A.T)

        def backward(*dys):
            dy = np.concatenate(dys, 1)
            if self.lora:
                dA, dB = self.times(self.times(dy, B.T).T, x.T), self.times(dy.T, self.times(x, A).T) * s
                for layer, rows, columns in zip(layers, outputs, ranks, strict=True):
                    self.add_term(adapter(layer, "A"), dA[columns])
                    self.add_term(adapter(layer, "B"), dB[rows, columns])
            else:
                dW = self.times(dy.T, x.T)
                for layer, rows in zip(layers, outputs, strict=True):
                    self.add_term(f"{layer}.weight", dW[rows])
            return self.times(dy, W.T)

        y = self.times(x, W)
        return [y[:, columns] for columns in outputs], backward

    def rms_norm(self, x, layer):
        gain, n = self.parameter(f"{layer}.weight"), 1 / x.shape[1]
        f = 1 / self.sqrt(self.length(x) * self.length(x) * n + self.shape["rms_norm_eps"])
        z = x * f

        def backward(dy):
            self.add_term(f"{layer}.weight", self.total((dy * z).T)[:, 0])
            g = dy * gain
            return (g - z * (self.total(g * z) * n)) * f

        return z * gain, backward

    def self_attention(self, x, layer, pack):
        width = self.shape["head_dim"]
        shared = self.shape["num_attention_heads"] // self.shape["num_key_value_heads"]
        cos, sin = (np.tile(part, 2) for part in self.rotary(pack.positions, self.frequency))

        def split(rows):
            return rows.reshape(len(x), -1, width).swapaxes(0, 1)

        def joined(heads):
            return heads.swapaxes(0, 1).reshape(len(x), -1)

        def rotate_half(heads):
            return np.concatenate([-heads[..., width // 2 :], heads[..., : width // 2]], -1)

        normed, norm_back = self.rms_norm(x, f"{layer}.input_layernorm")
        qkv, qkv_back = self.linear(normed, *(f"{layer}.self_attn.{name}_proj" for name in "qkv"))
        q, k, v = map(split, qkv)
        q, k = (heads * cos + rotate_half(heads) * sin for heads in (q, k))
        k, v = k.repeat(shared, 0), v.repeat(shared, 0)
        y, backs = np.empty_like(q), []
        for rows, keys in pack.segments:
            y[:, rows], back = self.attention(q[:, rows], k[:, keys], v[:, keys], width**-0.5)
            backs.append(back)
        [out], out_back = self.linear(joined(y), f"{layer}.self_attn.o_proj")

        def backward(dout):
            dy = split(out_back(dout))
            unit = self.top(dy.ravel()) * 2.0**-28
            dq, sums = np.empty_like(q), np.zeros((2, *q.shape), np.int64)
            for (rows, keys), back in zip(pack.segments, backs, strict=True):
                dq[:, rows], *terms = back(dy[:, rows], unit)
                sums[:, :, keys] += terms
            dk, dv = self.F(np.float64(sums.reshape(2, -1, shared, len(x), width).sum(2))) * unit
            dq, dk = (heads * cos - rotate_half(heads * sin) for heads in (dq, dk))
            return dout + norm_back(qkv_back(joined(dq), joined(dk), joined(dv)))

        return x + out, backward

    def mlp(self, x, layer):
        normed, norm_back = self.rms_norm(x, f"{layer}.post_attention_layernorm")
        [a, up], in_back = self.linear(normed, f"{layer}.mlp.gate_proj", f"{layer}.mlp.up_proj")
        gate = self.sigmoid(a)
        [out], out_back = self.linear(a * gate * up, f"{layer}.mlp.down_proj")

        def backward(dout):
            dy, slope = out_back(dout), gate * (1 - gate)
            return dout + norm_back(in_back(dy * up * (a * slope + gate), dy * (a * gate)))

        return x + out, backward

    def body(self, pack):
        x, backs = self.parameter(EMBEDDING)[pack.tokens], []
        for number in range(self.shape["num_hidden_layers"]):
            x, attention_back = self.self_attention(x, f"model.layers.{number}", pack)
            x, mlp_back = self.mlp(x, f"model.layers.{number}")
            backs += attention_back, mlp_back
        x, norm_back = self.rms_norm(x, "model.norm")

        def backward(dy):
            for back in reversed([*backs, norm_back]):
                dy = back(dy)
            if not self.lora:
                tokens = np.array(pack.tokens)
                kept = tokens != self.shape["pad_token_id"]
                np.add.at(self.sums[EMBEDDING], tokens[kept], rounded(dy[kept] * 2**44))

        return x, backward

    def head(self, x):
        """`d` and `m` of each row, and the backward pass from each row's token and weight."""
        name = EMBEDDING if self.shape["tie_word_embeddings"] else "lm_head.weight"
        W, T = self.parameter(name), self.config.sampling.temperature
        W = W - self.total(W.T).T * (1 / len(W))
        d, m = self.masses(self.times(x, W, bf=False), T)

        def backward(tokens, weight):
            onehot = self.F(np.arange(len(W)) == np.array(tokens)[:, None])
            G = (onehot - self.F(m) * (1 / self.F(row_sum(m)))) * (1 / T)
            for chunk in cuts(len(x), CHUNK):
                self.add_term(name, self.times((G * weight)[chunk].T, x[chunk].T))
            return self.times(G, W.T) * weight

        return d, m, backward

    def sample(self, prompt, response, name):
        """The token drawn after each beginning of `response`, and its log-prob.

        If they spell `response`, then by induction it is the sample of this name. That takes one pass, and no cache.
        """
        pack = Pack()
        pack.add(Sequence(prompt, response))
        d, m, _ = self.head(self.body(pack)[0][pack.suffixes[0]])
        tokens = tuple(draw(masses, key_of(name), t) for t, masses in enumerate(m))
        return tokens, logprobs(d, m)[np.arange(len(m)), tokens]

    def gradient(self, sequences, rollouts):
        """Also returns each sequence's log-probs and weights, without lambda. `rollouts` counts all the step's."""
        method, scored = self.config.method, {}
        distilled = sum(len(sequence.response) for sequence in sequences if sequence.teacher is not None)
        self.sums = {name: np.zeros(tensor.shape, np.int64) for name, tensor in self.weights.items()}
        for pack in packs_of(sequences):
            x, body_back = self.body(pack)
            rows, tokens = np.concatenate(pack.suffixes), np.concatenate([one.response for one in pack.sequences])
            d, m, head_back = self.head(x[rows])
            scores, weights = np.zeros(len(x)), np.zeros((len(x), 1))
            scores[rows] = logprobs(d, m)[np.arange(len(rows)), tokens]
            for sequence, suffix in zip(pack.sequences, pack.suffixes, strict=True):
                if sequence.teacher is None:
                    factor, weight = 1, -sequence.advantage / (len(suffix) * rollouts)
                else:
                    w = np.clip(sequence.teacher - scores[suffix], 0, method.lift_clip)
                    factor, weight = method.distill_weight, -w / distilled
                weights[suffix, 0] = factor * weight
                scored[id(sequence)] = scores[suffix], weight
            dx = np.zeros_like(x)
            dx[rows] = head_back(tokens, self.F(weights[rows]))
            body_back(dx)
        gradient = {name: self.F(np.float64(total)) * 2.0**-44 for name, total in self.sums.items()}
        return gradient, [scored[id(sequence)] for sequence in sequences]

    def update(self, gradient):
        """One step of the optimiser. Returns the gradient's norm."""
        optimizer, norm = self.config.optimizer, self.norm(gradient.values())
        rate, decay, (beta1, beta2) = optimizer.learning_rate, optimizer.weight_decay, optimizer.betas
        clip = optimizer.max_grad_norm / (norm + 1e-6) if norm > optimizer.max_grad_norm else 1
        self.steps += 1
        c1, c2 = (float(1 - Fraction(beta) ** self.steps) for beta in (beta1, beta2))
        moved = {}
        for name, w in self.weights.items():
            g = gradient[name] * clip
            if optimizer.name == "sgd":
                moved[name] = w - (g + w * decay) * rate
            else:
                m = self.mean[name] = self.mean[name] * beta1 + g * (1 - beta1)
                v = self.variance[name] = self.variance[name] * beta2 + g * g * (1 - beta2)
                root = self.sqrt(v) * (1 / math.sqrt(c2)) + optimizer.epsilon
                moved[name] = w * (1 - rate * decay) - m * (rate / c1) / root
        self.weights = moved
        return norm

    def distance(self, weights):
        return self.norm(self.weights[name] - weights[name] for name in weights)

    def checkpoint(self):
        parts = {"weights": self.weights, "mean": self.mean, "variance": self.variance}
        tensors = {f"{part}/{name}": tensor for part, named in parts.items() for name, tensor in named.items()}
        return tensors | {"steps": np.int64(self.steps)}


def loss(scored):
    return math.fsum(term for scores, weight in scored for term in scores * weight)
