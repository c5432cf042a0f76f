"""Times every feature through the interface that users call, each beside a yardstick."""
