"""Slide fixtures that several conftest.py files import. Their files are built once per process."""

from dataclasses import replace
from functools import cache

import pytest

from core.slides.encoding import EncodingSettings
from tests.support.slide_cohorts import FAST_CONFIG, create_cohort, generate_bags, train_slide_model_in


@pytest.fixture
def tiny_encoder(tmp_path_factory):
    """The directory of a small random ResNet, for tests that do not depend on the features' meaning."""
    return _save_tiny_encoder(tmp_path_factory.getbasetemp() / "tiny-resnet")


@pytest.fixture
def encoding_settings(tiny_encoder):
    return EncodingSettings(encoder=str(tiny_encoder), precision="float32")


@pytest.fixture
def trained_model_directory(tmp_path_factory):
    """The output directory of one training run. Tests must not modify it."""
    return _train_shared_model(tmp_path_factory.getbasetemp() / "shared-slide-model")


@cache
def _save_tiny_encoder(directory):
    import torch
    from transformers import ResNetConfig, ResNetModel

    with torch.random.fork_rng():
        torch.manual_seed(0)
        config = ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1], layer_type="basic")
        ResNetModel(config).save_pretrained(directory)
    return directory


@cache
def _train_shared_model(directory):
    cohort = create_cohort(directory, generate_bags(150, shift=1.6))
    train_slide_model_in(directory / "model", cohort, replace(FAST_CONFIG, max_epochs=40))
    return directory / "model"
