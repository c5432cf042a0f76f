"""Straight-line arithmetic on a row's inputs and shared weights: record, differentiate, simplify, run."""
