"""Other tools' label formats. One file reads and writes each."""
