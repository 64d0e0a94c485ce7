"""The tensors whose addresses a program has taken, which a kernel may reach through a table of pointers."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakValueDictionary

from ._arrays import Memory, storage_memory

_storages: WeakValueDictionary[int, Any] = WeakValueDictionary()
_is_noting = ContextVar("is_noting", default=True)


def note(storage: Any) -> None:
    if _is_noting.get() and storage.device.type == "cpu":
        _storages[id(storage)] = storage


@contextmanager
def noted(is_noting: bool) -> Iterator[None]:
    """Triton takes every argument's address, only to see its alignment. Those must not count."""
    token = _is_noting.set(is_noting)
    try:
        yield
    finally:
        _is_noting.reset(token)


def taken() -> list[Memory]:
    return [storage_memory(storage) for storage in list(_storages.values())]
