"""Checkpoints: an append-only log of evaluations, from which a run resumes. See docs/formats.md."""
