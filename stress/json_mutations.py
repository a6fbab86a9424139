"""Changes one value of some JSON, and leaves it valid."""

import copy
import json

_ODD_VALUES = [None, True, 0, -1, 3, 0.5, 1e999, 1 << 31, 1 << 64, [], {}, [[]], [None], [-1, -1]]
_ODD_VALUES += ["", "0", "-1", "9" * 20, "/", "..", "a/b", "\0", "\ud800", "{", "*", "x" * 300]


def mutated_json(data, chance):
    """The data has parts between blank lines. Returns None if the chosen part is not JSON."""
    parts = data.split(b"\n\n")
    at = chance.randrange(len(parts))
    try:
        places = list(_places(root := json.loads(parts[at])))
    except (ValueError, RecursionError):
        return None
    if not places:
        return None
    (owner, key), (other, other_key) = chance.choices(places, k=2)
    match chance.randrange(5):
        case 0:
            del owner[key]
        case 1:
            owner[key] = copy.deepcopy(other[other_key])
        case 2 if isinstance(owner, list):
            owner.append(owner[key])
        case 2:
            owner[str(chance.choice([other_key, *_ODD_VALUES]))] = owner.pop(key)
        case _:
            owner[key] = chance.choice(_ODD_VALUES)
    parts[at] = json.dumps(root, separators=",:").encode()
    return b"\n\n".join(parts)


def _places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])
