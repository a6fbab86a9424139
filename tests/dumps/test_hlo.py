"""HLO text. The expected values are what XLA's own parser gives."""

import numpy as np
import pytest

import shapewire as sw
from testkit.dump_files import values

PAIR = "ROOT c = f32[2] constant({1, 2})"


def module(*lines):
    return "HloModule m\n\nENTRY main {\n" + "\n".join(lines) + "\n}\n"


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(f"main {{\n  {PAIR}\n}}\n", id="no header"),
        pytest.param(f"%main (p: f32[]) -> f32[2] {{ {PAIR} }}", id="a signature"),
        pytest.param(PAIR, id="one instruction"),
        pytest.param(f"// RUN: opt %s\n/* {{ */\n{module(PAIR)}", id="comments first"),
        pytest.param("// CHECK: x\n" * 9000 + module(PAIR), id="long comments first"),
        pytest.param(module(PAIR) + "// the lowered code has a loop {", id="a brace in a comment"),
        pytest.param(module(PAIR + ', metadata={op_name="} // \\" {"}'), id="braces in a string"),
        pytest.param(module(PAIR + ', backend_config={"url": "a//b"}'), id="JSON"),
        pytest.param(
            module("c = f32[2] /* } */ constant ( {1, // one\n 2} )"), id="inner comments"
        ),
        pytest.param(module("constant = f32[] parameter(0)", PAIR), id="a name like the opcode"),
        pytest.param(module("c = f32[2]{0} constant(f32[2] {1 2,})"), id="loose commas"),
        pytest.param("\ufeff" + module(PAIR, "// end").replace("\n", "\r\n"), id="from Windows"),
    ],
)
def test_a_constant_is_found_however_the_module_is_spelled(client, text):
    assert values(client, text) == {"constants/c": [1, 2]}


def test_constants_may_be_operands(client):
    text = module("ROOT s = f32[] add(f32[] constant(2), f32[] constant(3))")
    assert values(client, text) == {"constants/constant.anon": 2, "constants/constant.anon@1": 3}


def test_a_bare_value_fills_one_element_and_no_more(client):
    text = module("one = f32[1,1] constant(3)", "many = f32[4] constant(3)")
    with pytest.warns(sw.DataWarning, match="'constants/many'.*one value for several"):
        assert values(client, text, skip_unreadable=True) == {"constants/one": [[3]]}


@pytest.mark.parametrize(
    ("element_type", "spelled", "bits"),
    [
        ("bf16", "nan(0x3f)", 0x7FBF),
        ("bf16", "nan", 0x7FC0),
        ("f16", "-nan(0x1)", 0xFC01),
        ("f32", "nan(0x400001)", 0x7FC00001),
        ("f32", "-0", 0x80000000),  # XLA's parser gives +0.
    ],
)
def test_numbers_keep_their_bits(client, element_type, spelled, bits):
    text = module(f"c = {element_type}[] constant({spelled})")
    array = client.load(text.encode())["constants/c"].to_numpy()
    assert array.view(np.dtype(f"u{array.itemsize}")) == bits


@pytest.mark.parametrize("misfit", ["bf16[] constant(nan(0x80))", "s8[] constant(300)"])
def test_a_value_that_its_type_cannot_hold_leaves_out_only_its_constant(client, misfit):
    with pytest.warns(sw.DataWarning, match="'constants/odd'.*does not fit"):
        assert values(client, module(f"odd = {misfit}", PAIR), skip_unreadable=True) == {
            "constants/c": [1, 2]
        }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (module(PAIR) + "/* to be", "line 6.*cut short"),
        (module(PAIR, 'p = f32[] parameter(0), metadata={op_name="x'), "cut short"),
        (module(PAIR, "p = f32[) parameter(0)"), "line 5, column 9: wanted brackets that match"),
        (module("c = f32[2] constant({1, 2, 3})"), "'constants/c': line 4.*wanted '}'"),
        (module("c = constant(1)"), "wanted a shape before the opcode"),
        (module("(" * 999), "nest less deeply"),
        (module("p = f32[] parameter(0)"), "the module has no constants"),
    ],
    ids=range(7),
)
def test_a_broken_module_is_refused_with_its_place(client, text, message):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        client.load(text.encode())
