"""gRPC's standard health and reflection services."""

from __future__ import annotations

from collections.abc import AsyncIterator, Sequence
from typing import Any

import grpc
from google.protobuf import descriptor_pool
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2_grpc

from shapewire._errors import Error
from shapewire_server.rpc.access import Tokens, metadata_of
from shapewire_server.rpc.dispatcher import Context, abort


class _PoolWithMethods:
    """Protobuf's own pool, which by itself cannot find the file that holds a method."""

    def __getattr__(self, name: str) -> Any:
        return getattr(descriptor_pool.Default(), name)

    def FindFileContainingSymbol(self, symbol: str) -> Any:
        try:
            return self.FindMethodByName(symbol).containing_service.file
        except KeyError:
            return descriptor_pool.Default().FindFileContainingSymbol(symbol)


class _Reflection(reflection.aio.ReflectionServicer):  # type: ignore[misc]
    def __init__(self, names: Sequence[str], tokens: Tokens) -> None:
        super().__init__(names, _PoolWithMethods())
        self._tokens = tokens

    async def ServerReflectionInfo(self, requests: Any, context: Context) -> AsyncIterator[Any]:
        try:
            self._tokens.identify(metadata_of(context))
        except Error as error:
            await abort(context, error)
        async for reply in super().ServerReflectionInfo(requests, context):
            yield reply


async def add_standard_services(
    server: grpc.aio.Server, names: Sequence[str], tokens: Tokens
) -> health.aio.HealthServicer:
    status = health.aio.HealthServicer()  # It needs no token, so that probes can ask.
    for name in names:
        await status.set(name, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(status, server)
    listed = [*names, health.SERVICE_NAME, reflection.SERVICE_NAME]
    reflection_pb2_grpc.add_ServerReflectionServicer_to_server(_Reflection(listed, tokens), server)
    return status
