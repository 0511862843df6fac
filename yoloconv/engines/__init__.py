"""Run exported models: one `Runner` protocol, and a module for each engine."""
