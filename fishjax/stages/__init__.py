"""One module for each `--stage`, with a `run(job)`. Only this package reads a config."""
