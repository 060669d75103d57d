"""Throw-away servers, independent clients and a runner for the program, shared by the tests and the benchmark."""
