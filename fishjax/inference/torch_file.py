"""Reading a `pytorch_model.bin` without PyTorch, and without running code from it."""

import collections
import pickle
import zipfile
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

_STORAGES = {
    "FloatStorage": np.float32,
    "HalfStorage": np.float16,
    "BFloat16Storage": ml_dtypes.bfloat16,
    "LongStorage": np.int64,
}


def _tensor(
    storage: np.ndarray, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: Any
) -> np.ndarray:
    size = storage.itemsize  # The constructor checks that the view stays inside the buffer.
    return np.ndarray(shape, storage.dtype, storage, offset * size, [s * size for s in strides])


def read_torch_file(path: Path) -> dict[str, np.ndarray]:
    """The tensors of a state dict in PyTorch's zip format. Any other object in it is refused."""
    with zipfile.ZipFile(path) as archive:
        root = archive.namelist()[0].split("/")[0]

        class Unpickler(pickle.Unpickler):
            def find_class(self, module: str, name: str) -> Any:
                if (module, name) == ("collections", "OrderedDict"):
                    return collections.OrderedDict
                if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
                    return _tensor
                if module == "torch" and name in _STORAGES:
                    return np.dtype(_STORAGES[name])
                raise pickle.UnpicklingError(f"it holds a {module}.{name}, not only tensors")

            def persistent_load(self, reference: Any) -> np.ndarray:
                _, dtype, key, *_ = reference
                return np.frombuffer(archive.read(f"{root}/data/{key}"), dtype)

        with archive.open(f"{root}/data.pkl") as stream:
            return dict(Unpickler(stream).load())
