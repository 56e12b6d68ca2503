"""generate with a static cache, for which transformers compiles and replays the decoding step."""

import torch
from marker import correct_part_is_over
from torch_graphs import opaque_halve, reserve_workspace, watch_replays
from transformers import LlamaConfig, LlamaForCausalLM, LogitsProcessor, LogitsProcessorList

PROMPT_TOKENS, NEW_TOKENS = 4, 10
halve = opaque_halve()


class Halve(torch.nn.Module):
    def forward(self, hidden):
        return halve(hidden)


class Regrow(LogitsProcessor):
    def __call__(self, input_ids, scores):
        if input_ids.shape[1] == PROMPT_TOKENS + NEW_TOKENS - 3:
            reserve_workspace(times=2)  # mistake: a custom operator's workspace is regrown
        return scores


def generate(prompt, **options):
    mask = torch.ones_like(prompt)
    return model.generate(
        prompt, attention_mask=mask, max_new_tokens=NEW_TOKENS, **options
    ).tolist()


torch.manual_seed(0)
reserve_workspace()
config = LlamaConfig(
    vocab_size=64,
    hidden_size=32,
    intermediate_size=64,
    num_hidden_layers=1,
    num_attention_heads=2,
    max_position_embeddings=32,
    initializer_range=0.3,
    eos_token_id=None,
    pad_token_id=0,
)
model = LlamaForCausalLM(config)
model.model.norm = torch.nn.Sequential(model.model.norm, Halve())
model.cuda().eval()
prompts = torch.randint(1, config.vocab_size, (3, 1, PROMPT_TOKENS)).cuda()
expected = [generate(prompt) for prompt in prompts]

# Each call frees its cache and the next allocates another. PyTorch replays an old graph if the new
# cache has the same addresses, and otherwise captures again.
replays = watch_replays()
tokens = [generate(prompt, cache_implementation="static") for prompt in prompts]
assert tokens == expected, (tokens, expected)
assert len(replays) >= len(prompts) * (NEW_TOKENS - 3), replays
print("tokens", tokens, "graphs", len(set(replays)))
correct_part_is_over()

regrow = LogitsProcessorList([Regrow()])
generate(prompts[0], cache_implementation="static", logits_processor=regrow)
