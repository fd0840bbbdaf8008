"""Pictures, video, background plates, tables and atomic writes."""
