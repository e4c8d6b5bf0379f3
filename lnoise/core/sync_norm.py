"""BatchNorm over all ranks. PyTorch's converter would drop the activation that timm keeps inside its BatchNorm."""

from lightning.pytorch.plugins import LayerSync
from torch import nn


class SyncNorm(LayerSync):
    def apply(self, model: nn.Module) -> nn.Module:
        from timm.layers import convert_sync_batchnorm

        layers = model.named_modules(remove_duplicate=False)
        self._originals = {name: layer for name, layer in layers if isinstance(layer, nn.modules.batchnorm._BatchNorm)}
        for name, layer in self._originals.items():
            model.set_submodule(name, convert_sync_batchnorm(layer).train(layer.training))
        return model

    def revert(self, model: nn.Module) -> nn.Module:
        for name, original in self._originals.items():
            synced = model.get_submodule(name)
            for key, tensor in (*synced.named_parameters(recurse=False), *synced.named_buffers(recurse=False)):
                setattr(original, key, tensor)
            model.set_submodule(name, original.train(synced.training))
        self._originals = {}
        return model
