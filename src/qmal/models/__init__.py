"""Estimators, their encoders and trainer, the presets and the model file."""
