"""The review app: a web page on this computer, for naming species and verifying MaxN.

`server` serves the ES modules in `static/` and the calls in `api/`. `worker` does what is slow, and
`frames` decodes pictures. What edits mean, and all counting, is in `fishjax.survey`.
"""
