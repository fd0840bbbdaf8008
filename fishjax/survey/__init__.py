"""From a model's verdicts on footage to tracks, counts, exports and a report."""
