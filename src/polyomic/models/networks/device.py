"""Selection of the torch device on which networks train."""

from polyomic.exceptions import InputError
from polyomic.messages import Setting


def resolve_device(name: str) -> str:
    """Resolve "cpu", "cuda" or "auto" to an available device. "cpu" does not import torch."""
    if name == "cpu":
        return name
    import torch

    if torch.cuda.is_available():
        return "cuda"
    if name == "cuda":
        raise InputError(
            t"The device is 'cuda', but torch finds no CUDA card. "
            t"Set {Setting('device', 'cpu')} or {Setting('device', 'auto')}.",
            code="invalid_setting",
        )
    return "cpu"
