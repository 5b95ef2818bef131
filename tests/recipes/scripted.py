"""A tiny model that says what a test needs."""

import json

import torch
from tiny_models import CHAT_TEMPLATE, SPECIAL
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM

END = "<|im_end|>"


def scripted_model(folder, says, template=CHAT_TEMPLATE, end=END):
    """`says` maps a token to those that follow it, each as likely. A text of several characters becomes one token."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({symbol: number for number, symbol in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer.add_special_tokens(list(SPECIAL))
    words = {one for before, after in says.items() for one in (before, *after)}
    tokenizer.add_tokens(sorted(one for one in words if len(one) > 1 and one not in SPECIAL))
    ids = {one: tokenizer.encode(one).ids[0] for one in (*words, end)}
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = AutoConfig.for_model("llama", vocab_size=tokenizer.get_vocab_size(), eos_token_id=ids[end], **shape)
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        model = AutoModelForCausalLM.from_config(config)
        inputs, outputs = model.get_input_embeddings().weight.zero_(), model.get_output_embeddings().weight.zero_()
        # Unused axes tell the tokens apart, so that training can prefer one.
        outputs[:, len(says) + 1 :].normal_()
        inputs[:, 0], outputs[ids[end], 0] = 1, 6
        for axis, (before, after) in enumerate(says.items(), 1):
            inputs[ids[before]] = torch.eye(16)[axis]
            outputs[[ids[one] for one in after], axis] = 6
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    described = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": end, "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(described))
    return folder


def write_rows(path, *rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path
