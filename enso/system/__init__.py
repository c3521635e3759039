"""The machine: files, locks, signals and cores, and how parts and settings are found and checked."""
