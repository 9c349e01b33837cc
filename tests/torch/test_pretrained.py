"""Models with real weights, which the first run downloads from the Hugging Face hub."""

import wave
from pathlib import Path

import pytest
import torch
from support import DEVICE, assert_close, moved

pytestmark = [pytest.mark.download, pytest.mark.large]


def test_resnet18_classifies():
    import timm

    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    place = torch.linspace(0, 40, 224)
    stripes, checks = place.sin().sign().expand(224, 224), place.sin().outer(place.sin()).sign()
    images = 2 * torch.stack([stripes, checks])[:, None].expand(2, 3, 224, 224)
    with torch.inference_mode():
        expected = model(images)
        actual = model.to(DEVICE)(images.to(DEVICE))
    assert_close(actual, expected, 1e-4)
    assert actual.topk(3).indices.tolist() == expected.topk(3).indices.tolist()
    assert expected[0].argmax() != expected[1].argmax()


def test_distilgpt2_generates():
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2", padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    prompts = ["The capital of France is", "One, two,"]
    inputs = dict(tokenizer(prompts, return_tensors="pt", padding=True))
    expected = model.generate(**inputs, max_new_tokens=8).tolist()
    model.to(DEVICE)
    assert model.generate(**moved(inputs), max_new_tokens=8).tolist() == expected

    def sample(seed):
        torch.manual_seed(seed)
        return model.generate(**moved(inputs), max_new_tokens=3, do_sample=True, top_p=0.9).tolist()

    assert sample(1) == sample(1) != sample(2)


def speech():
    """eSpeak NG's voice, as 8-bit samples at 16 kHz."""
    with wave.open(str(Path(__file__).with_name("good_morning.wav"))) as clip:
        return [sample / 128 - 1 for sample in clip.readframes(clip.getnframes())]


@pytest.mark.exhaustive
def test_whisper_transcribes():
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    processor = WhisperProcessor.from_pretrained("openai/whisper-tiny")
    model = WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    features = processor(speech(), sampling_rate=16000, return_tensors="pt").input_features
    options = {"language": "en", "max_new_tokens": 16}
    expected = model.generate(features, **options)
    actual = model.to(DEVICE).generate(features.to(DEVICE), **options)
    assert actual.tolist() == expected.tolist()
    assert "good morning" in processor.batch_decode(actual)[0].lower()


def test_the_trainer_fine_tunes(tmp_path, monkeypatch):
    import transformers

    name = "sentence-transformers/all-MiniLM-L6-v2"
    texts = ["a fine film", "dull and far too long", "I loved it", "a waste of an evening"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    data = [dict(tokenizer(text), label=place % 2) for place, text in enumerate(texts)]

    def fine_tune(device):
        monkeypatch.setenv("ACCELERATE_TORCH_DEVICE", device)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)  # the Trainer prefers CUDA
        torch.manual_seed(0)
        model = transformers.AutoModelForSequenceClassification.from_pretrained(
            name, hidden_dropout_prob=0, attention_probs_dropout_prob=0
        )
        options = transformers.TrainingArguments(
            tmp_path / device, max_steps=8, learning_rate=2e-4, logging_steps=1, disable_tqdm=True
        )
        trainer = transformers.Trainer(
            model, options, train_dataset=data, processing_class=tokenizer
        )
        trainer.train()
        assert model.device.type == device
        assert trainer.predict(data).predictions.argmax(1).tolist() == [0, 1, 0, 1]
        return torch.tensor([entry["loss"] for entry in trainer.state.log_history[:8]])

    losses = fine_tune(DEVICE)
    assert_close(losses, fine_tune("cpu"), 1e-3)
    assert losses[-1] < 0.8 * losses[0]
    assert (tmp_path / DEVICE / "checkpoint-8" / "model.safetensors").exists()
