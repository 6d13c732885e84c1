"""Models that call a state for each residue of a protein: membrane, coil and secondary structure.

Start with `residue_model`, which has the three stages that they share. The models are in `profile_models` and
`secondary`. The scores of the first stage come from `profile_scores` or from a `network` that reads an `encoding`; the
last stage is in `second_level` and `topology_level`. `assessment` and `segments` measure a model.

A *call* is a predicted state. A *predictor* is another program, whose output a model may combine. A training residue's
score is *out of fold* if it comes from a fit that never saw its protein.
"""
