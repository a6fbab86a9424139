"""Makes blocking methods from the coroutines that both clients share. See `_transport.py`."""

from __future__ import annotations

import functools
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import AbstractAsyncContextManager, AbstractContextManager, contextmanager
from types import TracebackType
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, Self, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
Core = TypeVar("Core")
Wrapped = TypeVar("Wrapped", covariant=True)


def run(step: Awaitable[T]) -> T:
    try:
        step.__await__().send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    raise RuntimeError("a blocking call tried to suspend")


def drive(items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    try:
        while True:
            yield run(anext(items))
    except StopAsyncIteration:
        return
    finally:
        run(items.aclose())


class Blocking(Generic[Wrapped]):
    """The blocking face of an object whose methods are coroutines."""

    def __init__(self, core: Wrapped) -> None:
        self._core = core


def blocking(
    method: Callable[Concatenate[Core, P], Awaitable[T]],
) -> Callable[Concatenate[Blocking[Core], P], T]:
    return blocking_as(lambda result: result, method)


def blocking_as(
    face: Callable[[Any], T], method: Callable[Concatenate[Core, P], Awaitable[object]]
) -> Callable[Concatenate[Blocking[Core], P], T]:
    """For a method whose result has coroutines of its own, and so needs a blocking face too."""

    @functools.wraps(method)
    def call(self: Blocking[Core], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return face(run(method(self._core, *args, **kwargs)))

    return call


def blocking_iterator(
    method: Callable[Concatenate[Core, P], AsyncGenerator[T, None]],
) -> Callable[Concatenate[Blocking[Core], P], Generator[T, None, None]]:
    @functools.wraps(method)
    def call(
        self: Blocking[Core], /, *args: P.args, **kwargs: P.kwargs
    ) -> Generator[T, None, None]:
        return drive(method(self._core, *args, **kwargs))

    return call


def blocking_context(
    method: Callable[Concatenate[Core, P], AbstractAsyncContextManager[T]],
) -> Callable[Concatenate[Blocking[Core], P], AbstractContextManager[T]]:
    @contextmanager
    @functools.wraps(method)
    def call(
        self: Blocking[Core], /, *args: P.args, **kwargs: P.kwargs
    ) -> Generator[T, None, None]:
        context = method(self._core, *args, **kwargs)
        value = run(context.__aenter__())
        try:
            yield value
        except BaseException as error:
            run(context.__aexit__(type(error), error, error.__traceback__))
            raise
        run(context.__aexit__(None, None, None))

    return call


class AsyncContext(Protocol):
    async def __aenter__(self) -> Any: ...

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None: ...


Context = TypeVar("Context", bound=AsyncContext, covariant=True)


class BlockingContext(Blocking[Context]):
    def __enter__(self) -> Self:
        run(self._core.__aenter__())
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        run(self._core.__aexit__(kind, error, traceback))


class Opening(Generic[Context]):
    """What an asyncio method returns when its result suits both `await` and `async with`."""

    def __init__(self, opening: Callable[[], Awaitable[Context]]) -> None:
        self._opening = opening

    def __await__(self) -> Generator[Any, None, Context]:
        return self._opening().__await__()

    async def __aenter__(self) -> Context:
        self._opened = await self._opening()
        return self._opened

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        await self._opened.__aexit__(kind, error, traceback)
