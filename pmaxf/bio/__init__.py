"""The papers' applications to sequences.

`formats` reads files into the `protein`s on which the models of `residues` call membrane, coil and secondary
structure, with `topology` as the membrane model's last stage. `splice` finds splice sites in DNA. `folding` designs a
contact potential from `structures`.
"""

from importlib.util import find_spec

from pmaxf.errors import InputError

if find_spec("Bio") is None:
    raise InputError("The sequence tasks need Biopython; install it with `pip install 'pmaxf[bio]'`.")
