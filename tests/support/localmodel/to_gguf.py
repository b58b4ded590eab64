"""SmolLM2 (Llama layout, bf16 safetensors) -> Q8_0 GGUF. Needs only gguf and numpy.
usage: to_gguf.py MODEL_DIR OUT.gguf"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np

src, out = Path(sys.argv[1]), sys.argv[2]
c = json.loads((src / "config.json").read_text())
heads, kv = c["num_attention_heads"], c["num_key_value_heads"]
w = gguf.GGUFWriter(out, "llama")
w.add_name(src.name)
w.add_context_length(c["max_position_embeddings"])
w.add_embedding_length(c["hidden_size"])
w.add_block_count(c["num_hidden_layers"])
w.add_feed_forward_length(c["intermediate_size"])
w.add_head_count(heads)
w.add_head_count_kv(kv)
w.add_rope_freq_base(c["rope_theta"])
w.add_layer_norm_rms_eps(c["rms_norm_eps"])
w.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)

t = json.loads((src / "tokenizer.json").read_text())
special = {a["id"] for a in t["added_tokens"] if a["special"]}
tokens = sorted(t["model"]["vocab"], key=t["model"]["vocab"].get)
w.add_tokenizer_model("gpt2")
w.add_tokenizer_pre("smollm")
w.add_token_list(tokens)
w.add_token_types(
    [gguf.TokenType.CONTROL if i in special else gguf.TokenType.NORMAL for i in range(len(tokens))]
)
gguf.SpecialVocab(src, load_merges=True).add_to_gguf(w)
w.add_add_bos_token(False)

raw = np.memmap(src / "model.safetensors", np.uint8, "r")
n = int.from_bytes(raw[:8].tobytes(), "little")
index = json.loads(raw[8 : 8 + n].tobytes())
index.pop("__metadata__", None)
names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, c["num_hidden_layers"])
Q8 = gguf.GGMLQuantizationType.Q8_0
for name, m in index.items():
    assert m["dtype"] == "BF16"
    a, b = (8 + n + o for o in m["data_offsets"])
    x = (
        (np.asarray(raw[a:b]).view(np.uint16).astype(np.uint32) << 16)
        .view(np.float32)
        .reshape(m["shape"])
    )
    if (
        h := heads if "q_proj" in name else kv if "k_proj" in name else 0
    ):  # llama.cpp interleaves the RoPE halves
        x = x.reshape(h, 2, -1, x.shape[1]).swapaxes(1, 2).reshape(x.shape)
    name = names.get_name(name, try_suffixes=(".weight",))
    w.add_tensor(name, x) if x.ndim == 1 else w.add_tensor(name, gguf.quantize(x, Q8), raw_dtype=Q8)
w.write_header_to_file()
w.write_kv_data_to_file()
w.write_tensors_to_file()
w.close()
