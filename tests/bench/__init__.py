"""The benchmark that scripts/bench runs. See docs/performance.md."""
