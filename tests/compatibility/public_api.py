"""Prints all that a program may rely on, a fact a line. `make listing` saves it as public_api.txt.

It looks from outside: at signatures, at the protos, at the parsers that commands build, and at a
running server.
"""

import argparse
import contextlib
import importlib
import inspect
import io
import json
import os
import re
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path
from unittest import mock

from google.protobuf import descriptor_pb2

import shapewire as sw
from shapewire.cli import main

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "tests/data/samples"
PROTOCOL_METHODS = {
    f"__{name}__"
    for names in [
        ("len", "getitem", "getitems", "contains", "iter", "next", "enter", "exit"),
        ("aiter", "anext", "aenter", "aexit", "await", "array", "arrow_array", "dlpack"),
    ]
    for name in names
}


def modules():
    """Stand-ins for PyTorch and Ray make the listing the same with or without them."""
    torch = mock.MagicMock()
    torch.utils.data.IterableDataset = object
    ray = mock.MagicMock(Datasource=object)
    sys.modules |= dict.fromkeys(["torch", "torch.distributed", "torch.utils"], torch)
    sys.modules |= {"torch.utils.data": torch.utils.data}
    sys.modules |= dict.fromkeys(["ray", "ray.data", "ray.data.extensions"], ray)
    return [sw, *(importlib.import_module(f"shapewire.{name}") for name in ("aio", "ray", "torch"))]


def names():
    for module in modules():
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path + (parameters(value) if is_called_by_users(value) else "")
            if inspect.isclass(value):
                yield from members(path, value)


def is_called_by_users(value):
    """Clients and handles come from methods, so their constructors are not public."""
    if inspect.isclass(value):
        return issubclass(value, sw.Error) or "Get one from" not in (value.__doc__ or "")
    return inspect.isfunction(value)


def members(path, kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("shapewire")]
    public_bases = [
        base
        for base in kind.__mro__[1:-1]
        if base.__module__ == "builtins" or getattr(sw, base.__name__, None) is base
    ]
    if public_bases:
        yield f"{path} is a {', '.join(base.__name__ for base in public_bases)}"
    ours = [base for base in ours if base not in public_bases]  # Those have lines of their own.
    for name in {name for base in ours for name in [*vars(base), *inspect.get_annotations(base)]}:
        value = getattr(kind, name, None)
        if name == "code" and issubclass(kind, sw.Error):
            yield f"{path}.code is {kind.code.name}"
        elif not name.startswith("_"):
            yield f"{path}.{name}{parameters(value) if callable(value) else ''}"
        elif name in PROTOCOL_METHODS and value is not None:
            yield f"{path}.{name}"


def parameters(function):
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:  # A built-in constructor.
        return ""
    public = [p.replace(annotation=p.empty) for p in found if not re.match("_|self$", p.name)]
    return str(inspect.Signature(public))


def protos():
    for proto in (ROOT / "protos/shapewire/v1").glob("*.proto"):
        module = importlib.import_module(f"shapewire.v1.{proto.stem}_pb2")
        file = descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        for service in file.service:
            for method in service.method:
                request = "stream " * method.client_streaming + own_name(method.input_type)
                reply = "stream " * method.server_streaming + own_name(method.output_type)
                yield f"rpc {service.name}.{method.name}({request}) returns ({reply})"
        yield from definitions("", file.message_type, file.enum_type)


def definitions(scope, messages, enums):
    for enum in enums:
        yield from (f"enum {scope}{enum.name}.{v.name} = {v.number}" for v in enum.value)
    for message in messages:
        path = f"{scope}{message.name}."
        for field in message.field:
            kind = own_name(field.type_name) or field.Type.Name(field.type)[5:].lower()
            if field.label == field.LABEL_REPEATED:
                kind = f"repeated {kind}"
            elif field.proto3_optional:
                kind = f"optional {kind}"
            elif field.HasField("oneof_index"):
                kind += f", one of {message.oneof_decl[field.oneof_index].name}"
            yield f"field {path}{field.name} = {field.number}: {kind}"
        yield from definitions(path, message.nested_type, message.enum_type)


def own_name(type_name):
    return type_name.removeprefix(".shapewire.v1").removeprefix(".")


def flags():
    def parser_for(*arguments):
        with mock.patch.object(argparse.ArgumentParser, "parse_args", autospec=True) as parse:
            parse.side_effect = KeyboardInterrupt
            main(list(arguments))
        return parse.call_args.args[0]

    top = parser_for("read")
    (commands,) = [a for a in top._actions if isinstance(a, argparse._SubParsersAction)]
    for command, parser in (commands.choices | {"serve": parser_for("serve"), "": top}).items():
        positionals = [action for action in parser._actions if not action.option_strings]
        for action in parser._actions:
            flag = ", ".join(action.option_strings) or f"argument {positionals.index(action) + 1}"
            facts = [
                action.required and "required",
                action.nargs and f"takes {action.nargs}",
                action.default not in (None, argparse.SUPPRESS) and f"default {action.default!r}",
                action.choices and f"one of {' '.join(action.choices)}",
            ]
            name = " ".join(filter(None, ["command shapewire", command, flag]))
            yield "; ".join(filter(None, [name, *facts]))


def variables():
    read, get = set(), type(os.environ).__getitem__

    def noting(environment, name):
        read.add(name)
        return get(environment, name)

    with (
        socket.socket() as closed,
        mock.patch.object(type(os.environ), "__getitem__", noting),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        closed.bind(("127.0.0.1", 0))
        main(["health", "--server", f"127.0.0.1:{closed.getsockname()[1]}"])
        with mock.patch.dict(os.environ, SHAPEWIRE_TOKEN_FILE=os.devnull):  # So it will not start.
            main(["serve"])
    yield from (f"variable {name}" for name in read if name.startswith("SHAPEWIRE_"))
    compose = re.findall(r"\$\{(SHAPEWIRE_\w+)", (ROOT / "docker-compose.yml").read_text())
    yield from (f"variable {name} of Compose" for name in compose)


def json_keys(address):
    def keys(path, value):
        for key, member in value.items() if isinstance(value, dict) else ():
            yield f"{path}.{key}"
            yield from keys(f"{path}.{key}", member)
        for member in value if isinstance(value, list) else ():
            yield from keys(f"{path}[]", member)

    for name in ("examples.tfrecord", "mixed.snapshot.pb", "strings.tensorproto"):
        with contextlib.redirect_stdout(io.StringIO()) as output:
            main(["inspect", str(SAMPLES / name), "--json", "--server", address])
        yield from keys(f"json of inspect {name}: ", json.loads(output.getvalue()))


def metrics(address):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{address}/metrics") as page:
        samples = re.findall(r"^(shapewire_\w+)(\S*)", page.read().decode(), re.MULTILINE)
    for name, labels in samples:
        yield f"metric {name}{{{','.join(sorted(re.findall('([a-z_]+)=', labels)))}}}"


def facts():
    found = {*flags(), *variables(), *protos()}
    command = [sys.executable, "-m", "shapewire", "serve", "--listen", "127.0.0.1:0"]
    command += ["--metrics-listen", "127.0.0.1:0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        try:
            words = server.stdout.readline().split()
            found |= {*json_keys(words[2]), *metrics(words[-1])}
        finally:
            server.kill()
    return found | set(names())


if __name__ == "__main__":
    print("\n".join(sorted(facts())))
