"""The general model, for any problem of candidates and groups. `engine` solves without torch."""
