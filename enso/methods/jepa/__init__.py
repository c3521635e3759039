"""The reference JEPA, the cell JEPA, and their control that uses no model."""
