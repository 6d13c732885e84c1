"""Find the parts of files that are about one protein: by its name or, failing that, by its sequence."""

from collections import defaultdict

from pmaxf.bio.fasta import PROTEIN
from pmaxf.bio.formats.part import FilePart
from pmaxf.bio.formats.stretches import SequenceSearch
from pmaxf.errors import InputError

_LONGEST_PEPTIDE_OF_STATES = 30  # a real sequence of nothing but H, E and C is no longer than this

Groups = dict[str, list[FilePart]]
"""The parts of each protein, by its name."""


def grouped(parts: list[FilePart], predicted: list[FilePart]) -> Groups:
    """A protein's name is its header's first word, or the whole header where words are shared.

    The `predicted` parts add to the proteins of the others, but make none of their own.
    """
    _tell_labels_from_sequences(parts)
    for part in parts + predicted:
        if part.sequence is not None:
            part.sequence = PROTEIN.clean(part.sequence, f"{part.title!r} in {part.source}")
    groups = _by_name([part for part in parts if not part.stretches])
    _add_structures(groups, [part for part in parts if part.stretches])
    for predictor in dict.fromkeys(name for part in predicted for name in part.predictions):
        _add_predictions(groups, predictor, [part for part in predicted if predictor in part.predictions])
    return groups


def _tell_labels_from_sequences(parts: list[FilePart]) -> None:
    """HHHEEC is also a sequence. A file of such letters holds labels if another has sequences of the same names."""
    with_sequence = {part.word for part in parts if part.sequence is not None and not part.may_be_labels}
    label_files = {part.source for part in parts if part.may_be_labels and part.word in with_sequence}
    for part in parts:
        if part.may_be_labels and (part.source in label_files or _has_only_three_states(part.sequence or "")):
            part.labels, part.sequence = part.sequence, None


def _has_only_three_states(letters: str) -> bool:
    """One letter alone, or H with E, could be a tag or a synthetic peptide."""
    used = set(letters)
    is_mixed = len(used) > 1 and not used <= set("HE")
    return len(letters) > _LONGEST_PEPTIDE_OF_STATES and used <= set("HEC-") and is_mixed


def _by_name(parts: list[FilePart]) -> Groups:
    """A part that has only its file's stem for a name, and finds no protein by that, joins all with its sequence."""
    shared_words = _shared_words(parts)
    groups: Groups = {}
    names_of_sequence = defaultdict(list)
    named_sequences_first = sorted(parts, key=lambda part: (not part.is_titled, part.sequence is None))
    for part in named_sequences_first:
        name = part.title if part.word in shared_words else part.word
        owners = [name]
        if name not in groups and part.sequence is not None:
            if part.is_titled:
                names_of_sequence[part.sequence].append(name)
            else:
                owners = names_of_sequence.get(part.sequence, owners)
        for owner in owners:
            groups.setdefault(owner, []).append(part)
    return groups


def _shared_words(parts: list[FilePart]) -> set[str]:
    """The first words that cannot name one protein: they come with several sequences, or several headers in a file."""
    sequences, titles = defaultdict(set), defaultdict(set)
    for part in parts:
        if part.sequence is not None and part.is_titled:
            sequences[part.word].add(part.sequence)
            titles[part.source, part.word].add(part.title)
    with_several_sequences = {word for word, own in sequences.items() if len(own) > 1}
    return with_several_sequences | {word for (_, word), own in titles.items() if len(own) > 1}


def _add_structures(groups: Groups, chains: list[FilePart]) -> None:
    """Of several chains with one sequence, as in a dimer, a protein takes the one with its name or else the first."""
    sequences = _sequences(groups)
    names = list(sequences)
    search = SequenceSearch(list(sequences.values()))
    with_structure: set[str] = set()
    for chain in sorted(chains, key=lambda chain: chain.title not in groups):
        owners = [chain.title]
        if chain.title not in groups and (fitting := [names[at] for at in search.holding(chain.stretches)]):
            owners = [name for name in fitting if name not in with_structure]
        for owner in owners:
            groups.setdefault(owner, []).append(chain)
        with_structure.update(owners)


def _add_predictions(groups: Groups, predictor: str, outputs: list[FilePart]) -> None:
    """Predictors shorten, recase or drop names, so a protein with no prediction under its name takes its sequence's."""
    by_name, by_sequence = defaultdict(list), defaultdict(list)
    for output in outputs:
        for name in {output.title, output.word}:
            by_name[name].append(output)
        if output.sequence:
            by_sequence[output.sequence].append(output)
    predicted_sequences = list(by_sequence)
    search = SequenceSearch(predicted_sequences)

    def sequence_of_structure(parts: list[FilePart]) -> str:
        """A structure has only the resolved residues, so this is the shortest predicted sequence that holds them."""
        fitting = (at for part in parts if part.stretches for at in search.holding(part.stretches))
        return min((predicted_sequences[at] for at in fitting), key=len, default="")

    sequences = _sequences(groups)
    for name, parts in groups.items():
        if found := by_name.get(name) or by_sequence.get(sequences.get(name) or sequence_of_structure(parts)):
            # Only the most exact kind of file counts. Two such under one name are both kept, and so must agree.
            best = min(found, key=lambda output: output.inexactness)
            parts += [one for one in found if (one.word, one.inexactness) == (best.word, best.inexactness)]
    if groups and not any(predictor in part.predictions for parts in groups.values() for part in parts):
        raise InputError(
            f"The output of {predictor}, such as {outputs[0].title!r} in {outputs[0].source}, has neither the name nor "
            "the sequence of any of the proteins; run it on their sequences."
        )


def _sequences(groups: Groups) -> dict[str, str]:
    """For each protein that has a sequence, that of its first part with one."""
    return {name: part.sequence for name, parts in groups.items() for part in reversed(parts) if part.sequence}
