"""Prints small, seeded Hugging Face configs as JSON, each with transformers' count of parameters.

Usage: count_with_transformers.py [DRAWS] > cli/tests/data/hugging_face_configs.json

Each family gets every head once, and DRAWS (3) more of its first. A draw sets about half of the
optional keys, so that transformers' defaults are tested too. It needs PyTorch and transformers.
"""

from __future__ import annotations

import copy
import json
import random
import sys
from collections.abc import Iterator
from typing import Any

import torch
import transformers

Options = dict[str, list[Any]]
EITHER = [True, False]
SIZES = {
    "hidden_size": 96,
    "intermediate_size": 80,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
}
TEXT = {**SIZES, "vocab_size": 101, "pad_token_id": 0}
TASKS = ["ForSequenceClassification", "ForTokenClassification", "ForQuestionAnswering"]
DECODER_HEADS = ["ForCausalLM", "Model", *TASKS]
BERT_HEADS = ["ForMaskedLM", "LMHeadModel", "ForPreTraining", "ForNextSentencePrediction"]

ANY: Options = {"tie_word_embeddings": EITHER, "id2label": [{"0": "a", "1": "b", "2": "c"}]}
DECODER: Options = {
    "num_key_value_heads": [1, 2],
    "head_dim": [16],
    "attention_bias": EITHER,
    "mlp_bias": EITHER,
}
EXPERTS: Options = {**DECODER, "num_local_experts": [3], "moe_intermediate_size": [20]}
IMAGE: Options = {"image_size": [30], "patch_size": [7], "num_channels": [1]}
LATENT: Options = {
    "q_lora_rank": [None, 24],
    "kv_lora_rank": [12],
    "qk_rope_head_dim": [4],
    "qk_nope_head_dim": [6],
    "v_head_dim": [10],
    "first_k_dense_replace": [0, 1, 9],
    "n_routed_experts": [8],
    "n_shared_experts": [2],
    "moe_intermediate_size": [20],
    "attention_bias": EITHER,
}
DENSE = ["Llama", "Mistral", "Qwen2", "Qwen3", "Gemma", "Gemma2", "Phi3"]

# The classes' prefix, their heads, the keys that are always set, and the optional ones.
FAMILIES: list[tuple[str, list[str], dict[str, Any], Options]] = [
    *((name, DECODER_HEADS, TEXT, DECODER) for name in DENSE),
    ("Gemma3", ["ForCausalLM", "TextModel", "TextForSequenceClassification"], TEXT, DECODER),
    (
        "Gemma3",
        ["ForConditionalGeneration", "Model", "ForSequenceClassification"],
        {"text_config": SIZES},
        {"vision_config": [{**SIZES, "patch_size": 14, "vision_use_head": e} for e in EITHER]},
    ),
    ("Phi", DECODER_HEADS, TEXT, {**DECODER, "qk_layernorm": EITHER}),
    ("Mixtral", DECODER_HEADS, TEXT, EXPERTS),
    ("GptOss", DECODER_HEADS, TEXT, EXPERTS),
    (
        "Qwen3Moe",
        DECODER_HEADS,
        TEXT,
        {**EXPERTS, "decoder_sparse_step": [2], "mlp_only_layers": [[1], [0, 3]]},
    ),
    ("DeepseekV3", DECODER_HEADS, TEXT, LATENT),
    (
        "GPT2",
        ["LMHeadModel", "Model", *TASKS],
        {"n_embd": 96, "n_layer": 2, "vocab_size": 101},
        {"add_cross_attention": [True], "n_inner": [None, 80], "n_positions": [64]},
    ),
    (
        "Bert",
        [*BERT_HEADS, "Model", "ForMultipleChoice", *TASKS],
        {**TEXT, "is_decoder": True},
        {"add_cross_attention": EITHER, "type_vocab_size": [1], "max_position_embeddings": [64]},
    ),
    (
        "ViT",
        ["ForImageClassification", "Model"],
        SIZES,
        {**IMAGE, "image_size": [30, [32, 48]], "qkv_bias": EITHER, "pooler_output_size": [20]},
    ),
]


def cases(draws: int) -> Iterator[dict[str, Any]]:
    chance = random.Random(0)
    for prefix, heads, always, options in FAMILIES:
        for head in heads + heads[:1] * draws:
            model_class = getattr(transformers, prefix + head, None)
            if model_class is None:
                continue
            config = {"model_type": model_class.config_class.model_type, **always}
            config["architectures"] = [prefix + head]
            for key, values in {**ANY, **options}.items():
                if chance.random() < 0.5:
                    config[key] = chance.choice(values)
            with torch.device("meta"):
                model = model_class(model_class.config_class.from_dict(copy.deepcopy(config)))
            yield {"parameters": sum(p.numel() for p in model.parameters()), "config": config}


if __name__ == "__main__":
    if not all(word.isdecimal() for word in sys.argv[1:]):
        sys.exit(__doc__)
    transformers.logging.set_verbosity_error()
    lines = map(json.dumps, cases(int(sys.argv[1]) if sys.argv[1:] else 3))
    print("[\n" + ",\n".join(lines) + "\n]")
