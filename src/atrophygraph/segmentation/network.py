"""Inference with deepbet's two 3D LinkNets (Fisch et al., 2024).

deepbet ships its weights as TorchScript archives, which PyTorch 2.16 cannot load. This module reads the tensors from
the archives and evaluates the architecture with `torch.nn.functional`.
"""

import pickle
from functools import cache
from importlib.metadata import distribution
from pathlib import PurePosixPath
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import torch
from torch.nn import functional

from atrophygraph.core.errors import InputError

# The mean and standard deviation of the input on which the networks were trained.
INPUT_MEAN, INPUT_SD = 0.449, 0.226


class _Module:
    """A TorchScript module's attributes: submodules and tensors."""

    def __getitem__(self, name: str | int) -> Any:
        return vars(self)[str(name)]


class _WeightUnpickler(pickle.Unpickler):
    """Builds `_Module` objects and float32 tensors, and rejects every other class."""

    def __init__(self, archive: ZipFile) -> None:
        self.archive, self.root = archive, PurePosixPath(archive.namelist()[0]).parts[0]
        super().__init__(archive.open(f"{self.root}/data.pkl"))

    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("__torch__"):
            return _Module
        return {"_rebuild_tensor_v2": _build_tensor, "FloatStorage": "<f4", "OrderedDict": dict}[name]

    def persistent_load(self, identifier: Any) -> torch.Tensor:
        _, dtype, key, *_ = identifier
        return torch.tensor(np.frombuffer(self.archive.read(f"{self.root}/data/{key}"), dtype))


def set_thread_count(thread_count: int) -> None:
    torch.set_num_threads(thread_count)


@cache
def load_weights(name: str) -> _Module:
    """Read the network `name`, "bbox_model" or "model", from the installed deepbet package."""
    path = str(distribution("deepbet").locate_file(f"data/models/{name}.pt"))
    try:
        with ZipFile(path) as archive:
            return _WeightUnpickler(archive).load()
    except (OSError, BadZipFile, KeyError, pickle.UnpicklingError) as error:
        raise InputError(
            f"cannot read deepbet's weights in {path} ({error!r}). Run `pip install --force-reinstall deepbet==1.0.2`."
        ) from error


def predict_logits(name: str, image: np.ndarray) -> np.ndarray:
    """Return the log odds of brain for each voxel of an RAS `image` whose sides are multiples of 32."""
    low, high = np.quantile(image[::2, ::2, ::2], [0.005, 0.995]).tolist()
    weights = load_weights(name)
    with torch.inference_mode():
        features = torch.from_numpy(image).clamp(low, high)[None, None]
        features = (features - features.mean()) * (INPUT_SD / (features.std() + 1e-12)) + INPUT_MEAN
        features = functional.max_pool3d(_convolve(weights["init"][0], features, 2).relu_(), 3, 2, 1)
        skips = []
        for level in range(4):
            skips.append(features)
            for block in ("block1", "block2"):
                features = _apply_residual_block(weights[f"down{level}"][block], features)
        for level in range(4):
            features = _apply_decoder(weights[f"up{level}"], features, 2 if level < 3 else 1) + skips.pop()
        features = _convolve_transposed(weights["tp_conv1"][0], features, 2).relu_()
        features = _convolve(weights["conv"][0], features).relu_()
        kernel, bias = weights["tp_conv2"]["weight"].diff(dim=1), weights["tp_conv2"]["bias"].diff()
        return functional.conv_transpose3d(features, kernel, bias, stride=2)[0, 0].contiguous().numpy()


def _build_tensor(storage: torch.Tensor, offset: int, shape: tuple, strides: tuple, *_: object) -> torch.Tensor:
    return storage.as_strided(shape, strides, offset)


def _normalize(features: torch.Tensor) -> torch.Tensor:
    """Instance normalization, which cancels a convolution's bias. `batch_norm` keeps the channels-last layout."""
    return functional.batch_norm(features, None, None, training=True)


def _convolve(layer: _Module, features: torch.Tensor, stride: int = 1) -> torch.Tensor:
    kernel = layer["weight"].to(memory_format=torch.channels_last_3d)
    return _normalize(functional.conv3d(features, kernel, stride=stride, padding=kernel.shape[-1] // 2))


def _convolve_transposed(layer: _Module, features: torch.Tensor, stride: int) -> torch.Tensor:
    return _normalize(functional.conv_transpose3d(features, layer["weight"], None, stride, 1, stride - 1))


def _apply_residual_block(block: _Module, features: torch.Tensor) -> torch.Tensor:
    stride = 2 if "downsample" in vars(block) else 1
    shortcut = _convolve(block["downsample"][0], features, stride) if stride == 2 else features
    hidden = _convolve(block["double_conv"][0], features, stride).relu_()
    return _convolve(block["double_conv"][3], hidden).add_(shortcut).relu_()


def _apply_decoder(block: _Module, features: torch.Tensor, stride: int) -> torch.Tensor:
    features = _convolve(block["conv1"][0], features).relu_()
    features = _convolve_transposed(block["tp_conv"][0], features, stride).relu_()
    return _convolve(block["conv2"][0], features).relu_()
