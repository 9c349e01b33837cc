"""What `import torch` runs, through the entry point `torch.backends`, to gain the device "anydnn".

It stands outside the package, so that even a package that cannot be imported leaves PyTorch working.
"""

import warnings


def autoload() -> None:
    try:
        from anydnn.torch import _shim

        _shim.autoload()
    except Exception as error:  # noqa: BLE001
        warnings.warn(f'the PyTorch device "anydnn" is not available: {error}', stacklevel=1)
