"""Choose among the named sets of entries that RHS, RANGES and BOUNDS may each hold."""

import numpy as np

from pmaxf.errors import InputError


def is_in_first_set(title: str, set_names: list[str], sets: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Which entries count, given each one's set and a number for the limit or bound that it gives.

    By the format, later sets are alternatives to the first. One that gives nothing which the first gives seems meant
    to continue it instead, and is refused.
    """
    is_first = sets == 0
    if len(set_names) > 1:
        alternatives = set(sets[np.isin(targets, targets[is_first])].tolist())
        for number, name in enumerate(set_names):
            if number not in alternatives:
                raise InputError(
                    f"{title} has the sets {set_names[0] or '(no name)'} and {name or '(no name)'}, which some solvers "
                    "join and others take as alternatives. Give them one name, or keep only one."
                )
    return is_first
