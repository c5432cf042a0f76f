"""Simulates any circuit of few qubits by keeping all its amplitudes, and differentiates it by running it backwards."""
