"""Decide what each column of a delimited file is for: feature, label, group, weight, id or ignored.

The options come first, then the columns of training, and only then a guess. Where two readings are likely, it asks.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from pmaxf.errors import InputError
from pmaxf.io.text.layout import Layout
from pmaxf.learn.tables.table import Columns, TableOptions, match_names

LABEL_NAMES = ("label", "labels", "class", "target", "y")
_FEW_CLASSES = 20  # whole numbers with more values than this are more likely a measurement
_COUNTER_NAME = re.compile(r"#|index|row|no\.?|nr\.?|number|sample|.*[\W_]id", re.IGNORECASE)
_IDENTIFIER = re.compile(r"(?i:index|.*[\W_]id)|.*[a-z]I[dD]")


class Roles:
    """The role of each column, in `of`, and the positions of the features in the model's order.

    The layout's `row_names` are no features unless they get another role. `class_sizes(position)` says how often
    each value occurs in a column of whole numbers, is empty for any other, and is collective.
    """

    def __init__(self, layout: Layout, class_sizes: Callable[[int], list[int]]) -> None:
        self.names, self.kinds, self.row_names, self.title = layout.names, layout.kinds, layout.row_names, layout.title
        self.class_sizes = class_sizes
        self.of: list[str | None] = [None] * len(self.kinds)
        self.features: list[int] = []
        self.notes: list[str] = []
        self._has_targets = False

    def find(self, role: str) -> int | None:
        return self.of.index(role) if role in self.of else None

    def classes_in(self, at: int) -> int:
        return len(self.class_sizes(at))

    def name_of(self, role: str) -> str | None:
        return self.names[self.of.index(role)] if self.names and role in self.of else None

    def assign(
        self, options: TableOptions, expected: Columns | None, needs_labels: bool, numbered: bool = False
    ) -> None:
        """`numbered` says that the first column counts the rows. As a feature it would give away sorted labels."""
        self._has_targets = options.numeric_labels
        given = [(role, getattr(options, role)) for role in ("label", "group", "weight")]
        for role, column in [*given, *(("ignored", column) for column in options.ignore)]:
            if column is not None:
                self._claim(self._position(column), role)
        may_be_counter = self.of[0] is None and (self.names is None or _COUNTER_NAME.fullmatch(self.names[0]))
        if numbered and may_be_counter and expected is None and len(self._free()) > 2:
            self._name_rows(0)
        if expected is not None and expected.names is not None and self.names is not None:
            self._match_names(self.names, expected, needs_labels)
        else:
            self._match_positions(expected, needs_labels)
        if needs_labels and "label" not in self.of:
            raise InputError("It has no column of labels beside the features; add one.")

    def _match_names(self, names: list[str], expected: Columns, needs_labels: bool) -> None:
        self.features = match_names(self.feature_names(range(len(names))), expected.names or ())
        for at in self.features:
            self._claim(at, "feature")
        self._claim_id()
        for role, name in (("label", expected.label), ("group", expected.group)):
            if role not in self.of and name in names and self.of[names.index(name)] is None:
                self._claim(names.index(name), role)
        if "label" not in self.of and needs_labels and self._free():
            self._guess_label()
        if unused := self._free():
            self.notes.append(f"not used, as in training: {', '.join(map(self.title, unused))}")

    def _match_positions(self, expected: Columns | None, needs_labels: bool) -> None:
        if expected is not None and not any(self.of):
            self._copy_roles(expected)
        if expected is None or len(self._free()) > expected.width:
            self._claim_id()
        has_labels = needs_labels if expected is None else len(self._free()) == expected.width + 1
        if has_labels and "label" not in self.of:
            self._guess_label()
        self.features = self._free()
        if expected is not None and len(self.features) != expected.width:
            raise InputError(
                f"It has {len(self.features)} columns{' beside the label' * ('label' in self.of)}, but the model takes "
                f"{expected.width} features; give the training columns, or name the others with --ignore."
            )
        if not self.features:
            raise InputError("It has no columns of features; check its delimiter and the --ignore option.")
        for at in self.features:
            if expected is None and needs_labels:
                self._refuse_identifier(at)
            self.of[at] = "feature"

    def _refuse_identifier(self, at: int) -> None:
        """Whole numbers under a name such as site_id would be fitted as a measurement."""
        if self.names and self.kinds[at] == "number" and _IDENTIFIER.fullmatch(self.names[at]) and self.classes_in(at):
            raise InputError(
                f"The {self.title(at)} looks like an identifier, whose values repeat. Pass it to --group or "
                "--ignore, or rename it if it is a feature."
            )

    def _copy_roles(self, expected: Columns) -> None:
        """A file with the training file's columns, with or without its label, uses them as that did."""
        for roles in (expected.roles or (), [role for role in expected.roles or () if role != "label"]):
            if len(roles) == len(self.of) and "feature" in roles:
                self.of = [None if role == "feature" else role for role in roles]
                return

    def feature_names(self, positions: range | list[int]) -> list[str]:
        return [(self.names and self.names[at]) or f"column {at + 1}" for at in positions]

    def _claim_id(self) -> None:
        for at in self.row_names:
            if self.of[at] is None:
                self._name_rows(at)

    def _name_rows(self, at: int) -> None:
        """The first such column is copied to the predictions."""
        self.of[at] = "ignored" if "id" in self.of else "id"
        self.notes.append(f"{self.title(at)} names the rows")

    def _guess_label(self) -> None:
        free = self._free()
        if not free:
            return
        candidates = self._label_candidates(free)
        if len(candidates) != 1:
            could = f"could be {' or '.join(map(self.title, candidates[:4]))}" if candidates else "is not plain to see"
            raise InputError(f"The column of labels {could}; name it with --label, and any to skip with --ignore.")
        self._claim(candidates[0], "label")
        self.notes.append(f"the labels are in {self.title(candidates[0])}")

    def _label_candidates(self, free: list[int]) -> list[int]:
        """The columns with a label's name; else those of text; else a first or last one of whole numbers."""
        by_name = {self.names[at].lower(): at for at in free} if self.names else {}
        if "x" in by_name and not self._has_targets:  # y is then a coordinate, unless the other rules choose it
            by_name.pop("y", None)
        named = [by_name[name] for name in LABEL_NAMES if name in by_name]
        if named or self._has_targets:
            return named
        text = [at for at in free if self.kinds[at] == "text"]
        if len(text) == 1 and self._last_rivals_text(text[0], free):
            return [*text, free[-1]]
        return text or self._whole_numbers(free[0], free[-1])

    def _last_rivals_text(self, text: int, free: list[int]) -> bool:
        """Whether the last column looks as much like the labels as a column of text does, which may be a feature."""
        if text == free[-1] or len(free) < 3 or not 1 < self.classes_in(free[-1]) <= _FEW_CLASSES:
            return False
        # Text that comes first is the labels if the features are all small whole numbers, as the last two suggest.
        return text != free[0] or not 0 < self.classes_in(free[-2]) <= _FEW_CLASSES

    def _whole_numbers(self, first: int, last: int) -> list[int]:
        """Those of the first and the last column that hold whole numbers, unless the first is plainly a measurement."""
        in_first, in_last = self.class_sizes(first), self.class_sizes(last)
        if first == last or min(len(in_first), len(in_last)) < 2:
            if len(in_first) > len(in_last):
                return [first]
            return [last] if in_last else []
        has_thin_tail = in_first.count(1) > 1 and min(in_last) > 1  # as a count has, such as that of children
        is_measurement = len(in_first) > len(in_last) and (len(in_first) > _FEW_CLASSES or has_thin_tail)
        return [last] if is_measurement else [first, last]

    def _position(self, column: str) -> int:
        if self.names and column in self.names:
            return self.names.index(column)
        number = {"first": 1, "last": -1}.get(column) or (int(column) if re.fullmatch(r"-?\d{1,9}", column) else 0)
        if not 1 <= abs(number) <= len(self.of):
            known = f"one of {', '.join(map(repr, self.names[:12]))}, or " if self.names else ""
            raise InputError(f"It has no column {column!r}; give {known}a number from 1 to {len(self.of)}.")
        return number - 1 if number > 0 else len(self.of) + number

    def _claim(self, at: int, role: str) -> None:
        if self.of[at] not in (None, role):
            raise InputError(f"{self.title(at).capitalize()} cannot be both {self.of[at]} and {role}; choose one.")
        self.of[at] = role

    def _free(self) -> list[int]:
        return [at for at, role in enumerate(self.of) if role is None]
