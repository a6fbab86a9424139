"""Runs coroutines that never suspend, which is how the blocking client shares the asyncio one's.

The blocking transports wait by blocking, so no event loop and no thread is needed.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Awaitable, Generator, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import TypeVar

T = TypeVar("T")


def run(awaitable: Awaitable[T]) -> T:
    try:
        awaitable.__await__().send(None)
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


@contextmanager
def enter(context: AbstractAsyncContextManager[T]) -> Iterator[T]:
    value = run(context.__aenter__())
    try:
        yield value
    except BaseException as error:
        run(context.__aexit__(type(error), error, error.__traceback__))
        raise
    run(context.__aexit__(None, None, None))


@contextmanager
def closing_in_any_order() -> Iterator[None]:
    """Lets an asynchronous generator close even if the generators that it uses closed first.

    An event loop that ends closes all of its generators at once, in no set order.
    """
    try:
        yield
    except RuntimeError as error:
        if isinstance(error.__context__, GeneratorExit):
            raise error.__context__ from None
        raise
