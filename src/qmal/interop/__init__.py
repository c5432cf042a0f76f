"""Circuits from other libraries. Each library is imported only when it is used."""
