"""What the page can ask for. A call takes the `App` and its `Request`, and returns JSON's values.

The page posts to `api/NAME`, where NAME is a key of `CALLS`.
"""

from fishjax.review.api import general, lengths, overview, species, verify

CALLS = {
    call.__name__: call
    for module in (general, lengths, overview, species, verify)
    for call in module.CALLS
}
