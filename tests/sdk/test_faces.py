"""The blocking and the asyncio client are the same client, and editors can see what it takes."""

import ast
import builtins
import collections.abc
import contextlib
import doctest
import inspect
import typing
import zlib
from unittest import mock

import jedi
import numpy as np
import numpy.typing
import pytest

import shapewire as sw
from testkit.support import ROOT

TWINS = ["Batches", "Client", "Dataset", "PackedReader", "Queue", "StringListEncoder"]


def public(kind):
    return {name: member for name, member in inspect.getmembers(kind) if not name.startswith("_")}


def parameters(kind):
    return {
        name: list(inspect.signature(member).parameters.values())
        for name, member in public(kind).items()
        if callable(member)
    }


@pytest.mark.parametrize("name", [*TWINS, "TensorFile"])
def test_the_two_clients_have_the_same_methods(name):
    blocking, asynchronous = getattr(sw, name), getattr(sw.aio, name)
    assert public(blocking).keys() == public(asynchronous).keys()
    # A wrapper would lend its signature, and be compared with itself.
    assert not any(hasattr(member, "__wrapped__") for member in public(blocking).values())
    assert parameters(blocking) == parameters(asynchronous)
    assert inspect.signature(sw.connect).parameters == inspect.signature(sw.aio.connect).parameters


@pytest.mark.parametrize("name", TWINS)
def test_a_blocking_method_passes_on_every_argument(name):
    for method, (_, *taken) in parameters(getattr(sw, name)).items():
        if method.startswith("dequeue") or (name, method) == ("Queue", "batches"):
            continue  # These hold on to their transfer, to put its batch back after Ctrl-C.
        arguments, core = {parameter.name: object() for parameter in taken}, mock.Mock()
        getattr(core, method).side_effect = LookupError
        with pytest.raises(LookupError):
            getattr(getattr(sw, name)(core), method)(**arguments)
        call = getattr(core, method).call_args
        signature = inspect.signature(getattr(getattr(sw.aio, name), method))
        assert (
            signature.bind(core, *call.args, **call.kwargs).arguments == {"self": core} | arguments
        )


def test_an_editor_sees_parameters_and_results():
    project = jedi.Project(ROOT, added_sys_path=[str(ROOT / "client")])

    def typed(code):
        return jedi.Script(f"import shapewire as sw\nsw.connect().{code}", project=project)

    (signature,) = typed("read_literal(").get_signatures()
    assert [parameter.name for parameter in signature.params][:2] == ["source", "shape"]
    (queue,) = typed("queue('a', ['s8'])").infer()
    assert queue.full_name == f"{sw.Queue.__module__}.Queue"
    assert "to_numpy" in [choice.name for choice in typed("read_literal(b'', 'u8[]').").complete()]


@pytest.mark.parametrize("module", [sw, sw.aio])
def test_signatures_name_only_what_users_can_import(module):
    known = {*sw.__all__, *module.__all__, "np", "Message", "xla_data_pb2"}
    for library in (builtins, typing, collections.abc, contextlib, numpy.typing):
        known.update(dir(library))
    named = set()
    for value in (getattr(module, name) for name in module.__all__):
        for member in public(value).values() if inspect.isclass(value) else [value]:
            function = member.fget if isinstance(member, property) else member
            if inspect.isroutine(function):
                for text in getattr(function, "__annotations__", {}).values():
                    nodes = ast.walk(ast.parse(text))
                    named.update(node.id for node in nodes if isinstance(node, ast.Name))
    assert "SourceLike" in named
    assert named - known == set()


@pytest.mark.parametrize("kind", [sw.Client, *sw.Client.__bases__, sw.Dataset, sw.Queue])
def test_the_docstrings_examples_run(kind, monkeypatch):
    monkeypatch.chdir(ROOT)
    runner = doctest.DocTestRunner()
    with sw.connect() as client:
        names = {"client": client, "np": np, "sw": sw, "zlib": zlib}
        for test in doctest.DocTestFinder().find(kind, globs=names):
            runner.run(test)
    assert runner.tries > 0
    assert runner.failures == 0
