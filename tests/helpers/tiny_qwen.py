"""A Qwen2.5-VL of about a megabyte, with a byte-level tokenizer. Whatever it sees, it says CAPTION.

Its template is longer unless thinking is turned off, so that a count of tokens shows that too.
"""

from itertools import pairwise

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

CAPTION = "Wet road."
SPECIAL = ["endoftext", "im_start", "im_end", "vision_start", "vision_end", "image_pad", "video_pad"]
TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{% for part in message.content %}"
    "{% if part.type == 'text' %}{{ part.text }}"
    "{% else %}<|vision_start|><|{{ part.type }}_pad|><|vision_end|>{% endif %}"
    "{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if enable_thinking is not defined or enable_thinking %}Think first.{% endif %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def write_tiny_qwen(folder):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    bytewise = Tokenizer(models.BPE({byte: index for index, byte in enumerate(alphabet)}, []))
    bytewise.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    bytewise.decoder = decoders.ByteLevel()
    bytewise.add_special_tokens([f"<|{name}|>" for name in SPECIAL])
    ids = {name: bytewise.token_to_id(f"<|{name}|>") for name in SPECIAL}
    tokenizer = transformers.Qwen2Tokenizer(
        tokenizer_object=bytewise, eos_token="<|im_end|>", pad_token="<|endoftext|>", chat_template=TEMPLATE
    )
    transformers.Qwen2_5_VLProcessor(
        transformers.Qwen2VLImageProcessor(), tokenizer, transformers.Qwen2VLVideoProcessor(), TEMPLATE
    ).save_pretrained(folder)
    config = transformers.Qwen2_5_VLConfig(
        text_config={
            "vocab_size": 320,
            "hidden_size": 128,
            "intermediate_size": 128,
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
            "num_key_value_heads": 2,
            "bos_token_id": ids["endoftext"],
            "eos_token_id": ids["im_end"],
            "rope_parameters": {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [8, 12, 12]},
        },
        vision_config={
            "depth": 1,
            "hidden_size": 64,
            "intermediate_size": 64,
            "num_heads": 2,
            "out_hidden_size": 128,
            "fullatt_block_indexes": [0],
        },
        image_token_id=ids["image_pad"],
        video_token_id=ids["video_pad"],
        vision_start_token_id=ids["vision_start"],
        vision_end_token_id=ids["vision_end"],
    )
    torch.manual_seed(0)
    model = transformers.Qwen2_5_VLForConditionalGeneration(config)
    _teach(model, [*bytewise.encode(f"\n{CAPTION}").ids, ids["im_end"]])
    model.to(torch.bfloat16).save_pretrained(folder)
    return ids


@torch.no_grad()
def _teach(model, tokens):
    """Make each of these tokens, which all differ, outweigh the random layers and lead to the next."""
    for axis, (token, following) in enumerate(pairwise(tokens)):
        model.get_input_embeddings().weight[token, axis] = 100
        model.lm_head.weight[following, axis] = 10
