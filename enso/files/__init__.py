"""Files as people save them: archives, encodings, lines, JSON and rows. Nothing here knows a task."""
