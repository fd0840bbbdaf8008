"""The tables under `publish/`: for GlobalArchive, OBIS and GBIF, EventMeasure, and R."""
