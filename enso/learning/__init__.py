"""From a trained `RelationJepa` and its examples to rules. Nothing here knows any task."""
