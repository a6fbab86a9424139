"""Ctrl-C at a chosen moment."""

import itertools
import sys


def interrupt_at(step, call):
    """Raises KeyboardInterrupt at the `step`th place where Python would look for a signal.

    Those are the start of a Python function, and the return from one in C.
    """
    steps = itertools.count()

    def count(frame, event, argument):
        is_place = event == "c_return" or (event == "call" and frame.f_lasti <= 4)
        if is_place and argument is not sys.setprofile and next(steps) == step:
            raise KeyboardInterrupt

    sys.setprofile(count)
    try:
        return call()
    except KeyboardInterrupt:
        return None
    finally:
        sys.setprofile(None)
