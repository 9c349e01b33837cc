"""Ten models that no kernel or heuristic was tuned for, with random weights, in PyTorch's layout."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_workloads import Row, image_row, text_row


class UNet(nn.Module):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__()

        def block(inputs: int, outputs: int) -> nn.Module:
            convolutions = [nn.Conv2d(n, outputs, 3, padding=1) for n in (inputs, outputs)]
            parts = [(conv, nn.GroupNorm(8, outputs), nn.SiLU()) for conv in convolutions]
            return nn.Sequential(*parts[0], *parts[1])

        widths = [width << level for level in range(4)]
        self.first = block(3, width)
        self.down = nn.ModuleList(block(w, 2 * w) for w in widths)
        self.grow = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, 2) for w in reversed(widths))
        self.up = nn.ModuleList(block(2 * w, w) for w in reversed(widths))
        self.scores = nn.Conv2d(width, classes, 1)

    def forward(self, images: Tensor) -> Any:
        levels = [self.first(images)]
        for down in self.down:
            levels.append(down(functional.max_pool2d(levels[-1], 2)))
        x = levels.pop()
        for grow, up in zip(self.grow, self.up):
            x = up(torch.cat((levels.pop(), grow(x)), 1))
        return self.scores(x)


class Transformer(nn.Module):
    """A model of the transformers library, which `call` turns into a function of tokens."""

    def __init__(self, name: str, call: Callable[[Any, Tensor], Any], **sizes: int) -> None:
        import transformers

        super().__init__()
        kind = getattr(transformers, name)
        self.model, self.call = kind(kind.config_class(**sizes)), call

    def forward(self, text: Tensor) -> Any:
        return self.call(self.model, text)


def predict(model: Any, text: Tensor) -> Any:
    return model(text).logits.flatten(end_dim=1)


def translate(model: Any, text: Tensor) -> Any:
    return model(text, decoder_input_ids=text).logits.flatten(end_dim=1)


def generate(model: Any, prompt: Tensor) -> Tensor:
    """As many tokens again as the prompt has, and the logits of the last."""

    def steer(so_far: Tensor, scores: Tensor) -> Tensor:
        scores[:, so_far.shape[1]] += 100  # or rounding would send devices down different paths
        return scores

    answer = model.generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        max_new_tokens=prompt.shape[1],
        logits_processor=[steer],
        pad_token_id=0,
        output_logits=True,
        return_dict_in_generate=True,
    )
    return torch.as_tensor(answer.logits[-1])


def rows(small: bool) -> dict[str, Row]:
    def sized(full: int, reduced: int) -> int:
        return reduced if small else full

    def images(name: str, count: int, side: int = sized(224, 64)) -> Row:
        precision = torch.bfloat16 if count > 1 else torch.float16
        return image_row(name, count, side, torch.contiguous_format, precision)

    def text(name: str, call: Any, shape: tuple[int, int], **sizes: int) -> Row:
        return text_row(lambda: Transformer(name, call, vocab_size=words, **sizes), words, shape)

    def vit() -> Any:
        from torchvision.models import VisionTransformer  # type: ignore[import-untyped]

        return VisionTransformer(sized(224, 64), 16, layers, 12, 768, 3072)  # ViT-B/16

    def segments() -> tuple[Tensor, Tensor]:
        count, side = sized(8, 1), sized(256, 64)
        return torch.randn(count, 3, side, side), torch.randint(21, (count, side, side))

    words, layers, shape = sized(32000, 2000), sized(12, 2), (sized(16, 2), sized(384, 64))
    llama = {"hidden_size": 768, "intermediate_size": 2048, "num_hidden_layers": layers}
    llama |= {"num_attention_heads": 12, "num_key_value_heads": 4}
    marks = {"bos_token_id": words - 1, "eos_token_id": words - 1}
    gpt2 = text("GPT2LMHeadModel", generate, (1, sized(16, 4)), n_layer=layers, **marks)
    return {
        "vit_train": Row(vit, images("", sized(32, 2)).draw, torch.bfloat16),
        "convnext_train": images("convnext_tiny", sized(32, 2)),
        "efficientnet_train": images("efficientnet_b0", sized(32, 4)),
        "unet_train": Row(lambda: UNet(sized(64, 16), 21), segments, torch.bfloat16),
        "bert_train": text("BertForMaskedLM", predict, shape, num_hidden_layers=layers),
        "gpt2_generate": Row(gpt2.build, gpt2.draw, torch.float16, trains=False),
        "llama_train": text("LlamaForCausalLM", predict, shape, **llama),
        "t5_train": text("T5ForConditionalGeneration", translate, shape, num_layers=layers // 2),
        "swin_infer_1": images("swin_t", 1),
        "densenet_infer_1": images("densenet121", 1),
    }
