"""`survey.sqlite`, which holds all that a survey knows. Every other output is derived from it.

`database` opens it, and `schema.sql` describes its tables. `results` is what the model found,
`shards` fills and merges stores, and `files` says which files the survey covers. `edits`,
`decisions` and `user_tables` are what people decided. `outputs` and `edited_dataset` write derived
files without losing anyone's changes. `migration` reads a workdir of fishjax 0.3.
"""
