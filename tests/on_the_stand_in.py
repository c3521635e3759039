"""As `plugins=[tests.on_the_stand_in]`, it gives a new process the stand-in accelerator for good."""

import torch

from tests.stand_in import stand_in_gpu

if not torch.cuda.is_available():
    (_kept := stand_in_gpu()).__enter__()
