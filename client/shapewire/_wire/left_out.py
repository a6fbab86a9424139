"""The error and the warning for tensors that cannot be read, which both sides use."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping

from shapewire._errors import InvalidArgumentError, printable, quote, shortened, warn

# These leave room for the advice within the length of an error's message.
_NAMES_SHOWN = 10
_LISTING_LENGTH = 1200


def refuse_or_skip(reasons: Mapping[str, str], *, skip: bool, advice: str) -> None:
    """Refuses the tensors that were wanted but cannot be read or, with `skip`, warns of them."""
    if reasons and not skip:
        raise unreadable_error(reasons, advice)
    warn_of_skipped(reasons)


def unreadable_error(reasons: Mapping[str, str], advice: str) -> InvalidArgumentError:
    """Makes an error that names the tensors. `advice` says how to go on without them."""
    listing = "; ".join(_by_reason(itertools.islice(reasons.items(), _NAMES_SHOWN)))
    more = f"; and {len(reasons) - _NAMES_SHOWN} more" if len(reasons) > _NAMES_SHOWN else ""
    return InvalidArgumentError(
        f"cannot read {shortened(listing, _LISTING_LENGTH)}{more}. "
        f"To go on without {'it' if len(reasons) == 1 else 'them'}, {advice}"
    )


def warn_of_skipped(reasons: Mapping[str, str]) -> None:
    """Reports the tensors that the caller asked to skip."""
    for group in _by_reason(reasons.items()):
        warn(f"left out {group}")


def _by_reason(reasons: Iterable[tuple[str, str]]) -> list[str]:
    groups = defaultdict(list)
    for name, reason in reasons:
        groups[reason].append(quote(name, 100))
    return [f"{', '.join(names)}: {printable(reason)}" for reason, names in groups.items()]
