"""The parts of `dotms.diff`: run both sides, pair their tensors by name, and judge each layer on its own."""
