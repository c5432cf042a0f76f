"""Classical models: fitted by their libraries, then frozen into plain arrays."""
