"""The LightningModule, its callbacks, schedules and checkpoints."""
